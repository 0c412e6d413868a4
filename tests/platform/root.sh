#!/usr/bin/env bash
# A Debian 13 root with a copy of this checkout in it, for `./dev debian` and `./dev systemd`.
#
#   root.sh FOLDER run COMMAND...   Runs a command in the copy, with this machine's network
#   root.sh FOLDER boot COMMAND...  Boots systemd with no network, runs the command there as a unit,
#                                   and discards every change
set -euo pipefail
root=$(realpath -m "$1") mode=$2
shift 2
cd "$(dirname "$0")/../.."
readonly copy=/src/postern

if [[ ! -e $root/etc/debian_version || -e $root/debootstrap ]]; then
    echo "==> Making a Debian 13 root in $root" >&2
    mkdir -p "$root"
    debootstrap --variant=minbase --include=ca-certificates trixie "$root" ${DEBIAN_MIRROR:+"$DEBIAN_MIRROR"} >/dev/null
fi
printf '#!/bin/sh\nexit 101\n' | install /dev/stdin "$root/usr/sbin/policy-rc.d" # packages start no daemon
cp --remove-destination /etc/resolv.conf /etc/hosts "$root/etc/"
cp /etc/ssl/certs/ca-certificates.crt "$root/etc/ssl/outer-cas.crt" # a proxy's CA may be among them

# By content, so that the copy's build is redone only where a file has changed.
mkdir -p "$root$copy"
rsync --recursive --links --perms --checksum --delete --exclude=/.git --filter=':- .gitignore' \
    --exclude='/build*' --exclude=/node_modules ./ "$root$copy/"

case $mode in
run)
    # Not chroot, in which the kernel refuses the user namespaces that sandboxes need.
    # shellcheck disable=SC2016 # the inner shell expands these
    exec unshare --mount --pid --fork --kill-child bash -ec '
        mount --bind "$1" "$1" && cd "$1"
        mount -t proc proc proc && mount --rbind /dev dev && mount --rbind /sys sys
        pivot_root . . && umount --lazy . && cd "$2"
        /usr/bin/env -i PATH=/usr/local/bin:/usr/sbin:/usr/bin HOME=/root LANG=C.UTF-8 \
            NODE_EXTRA_CA_CERTS=/etc/ssl/outer-cas.crt "${@:3}" || exit' - "$root" "$copy" "$@"
    ;;
boot)
    shared=$(mktemp -d)
    trap 'rm -r "$shared"' EXIT
    # A sandbox can mount its own /proc only where another is uncovered, and nspawn covers parts.
    install /dev/stdin "$shared/run" <<END
#!/bin/bash
mkdir /run/proc && mount -t proc proc /run/proc && cd $copy && ${*@Q} >/mnt/output 2>&1
echo \$? >/mnt/status
END
    timeout 600 systemd-nspawn --quiet --boot --directory="$root" --volatile=overlay --private-network \
        --register=no --keep-unit --console=read-only --bind="$shared:/mnt" \
        --system-call-filter='landlock_create_ruleset landlock_add_rule landlock_restrict_self' \
        systemd.run=/mnt/run systemd.firstboot=off >"$shared/console" 2>&1 || true
    [[ -e $shared/status ]] || tail -n 40 "$shared/console" >&2
    cat "$shared/output"
    exit "$(<"$shared/status")"
    ;;
*) exit 2 ;;
esac
