#!/usr/bin/env bash
# Fetches the servers, then compares those whose names match $1, where there is only loopback.
set -euo pipefail
cd "$(dirname "$(readlink -f "$0")")"
fetched=${TRANSPARENCY_PACKAGES:-$POSTERN_BUILD/transparency}

if ! cat npm.txt uvx.txt uv-tools.txt | cmp -s - "$fetched/done"; then
    xargs -a npm.txt npm install --prefix "$fetched/npm" --cache "$fetched/npm-cache" \
        --loglevel=error --no-audit --no-fund --ignore-scripts --save-exact
    # The Python that uvx will find in the tests.
    pip=(/usr/bin/python3 -m pip --quiet)
    "${pip[@]}" install --upgrade --target "$fetched/python" uv
    "${pip[@]}" download --only-binary :all: --dest "$fetched/wheels" --requirement uvx.txt
    UV_TOOL_DIR=$fetched/tools UV_TOOL_BIN_DIR=$fetched/bin xargs -a uv-tools.txt -L 1 \
        "$fetched/python/bin/uv" tool install --quiet --python /usr/bin/python3
    cat npm.txt uvx.txt uv-tools.txt >"$fetched/done"
fi

# A first start installs and compiles the server.
export TEST_PATIENCE_MS=150000

# An ordinary user needs a user namespace to make the network, and stays who they are in it.
isolate=(unshare --net)
drop=()
if ((EUID != 0)); then
    isolate+=(--map-current-user --keep-caps)
    drop=(setpriv --inh-caps=-all --ambient-caps=-all)
fi
PATH=$PATH:/usr/sbin exec "${isolate[@]}" sh -c 'ip link set lo up && exec "$@"' sh "${drop[@]}" \
    node --test-reporter=spec transparency.test.js "${1:-.}"
