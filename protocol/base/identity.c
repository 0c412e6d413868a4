#include "protocol/base/identity.h"

#include <grp.h>
#include <pwd.h>
#include <sys/socket.h>
#include <unistd.h>

bool identity_of_peer(Identity *identity, int socket, Error *error) {
    struct ucred peer;
    socklen_t size = sizeof(identity->groups);
    if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)}) < 0 ||
        getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, identity->groups, &size) < 0)
        return error_errno(error, "cannot learn your user and groups (%d at most)",
                           IDENTITY_MAX_GROUPS);
    identity->uid = peer.uid;
    identity->gid = peer.gid;
    identity->group_count = size / sizeof(gid_t);
    return true;
}

void identity_of_account(Identity *identity, uid_t uid, gid_t otherwise) {
    const struct passwd *account = getpwuid(uid);
    int count = IDENTITY_MAX_GROUPS;
    *identity = (Identity){uid, account ? account->pw_gid : otherwise};
    if (account && getgrouplist(account->pw_name, identity->gid, identity->groups, &count) >= 0)
        identity->group_count = (size_t)count;
}

bool identity_in_group(const Identity *identity, gid_t group) {
    for (size_t i = 0; i < identity->group_count; i++)
        if (identity->groups[i] == group)
            return true;
    return identity->gid == group;
}

static bool has_groups_of(const Identity *identity, const Identity *other) {
    for (size_t i = 0; i < other->group_count; i++)
        if (!identity_in_group(identity, other->groups[i]))
            return false;
    return true;
}

bool identity_equal(const Identity *one, const Identity *other) {
    return one->uid == other->uid && one->gid == other->gid && has_groups_of(one, other) &&
           has_groups_of(other, one);
}

char *group_name(gid_t gid) {
    const struct group *group = getgrgid(gid);
    return group ? xstrdup(group->gr_name) : xprintf("%u", gid);
}

void identity_name_groups(const Identity *identity, Strings *names) {
    for (size_t i = 0; i < identity->group_count; i++)
        strings_add_owned(names, group_name(identity->groups[i]));
}
