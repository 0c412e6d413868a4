/* What a config comes to for each user and workspace that the log names. */
#pragma once

#include "protocol/config/protect.h"
#include "protocol/policy/policy.h"

typedef struct Setting {
    Config *config;
    WorkspaceContext ctx;
    Policy *policy;
    Protections *protections;
} Setting;

typedef struct ReplaySettings {
    char *home;
    Map shared; /* config_share() of each folder with settings of its own, and of "" */
    Map groups; /* Strings by user, if the config has roles */
    Map added;  /* Strings of rules by workspace */
    Map made;   /* a cache of Setting */
} ReplaySettings;

bool replay_settings_load(ReplaySettings *settings, const char *config_path, bool optional,
                          Error *error);
void settings_clear(ReplaySettings *settings);
void settings_add_rules(ReplaySettings *settings, const char *workspace, List rules);
void settings_drop_rules(ReplaySettings *settings);
/* Opens no file. It lasts until the next call on `settings`. */
const Setting *settings_get(ReplaySettings *settings, const char *user, const char *workspace,
                            Error *error);
