/* Keeps the workers' copy of the settings up to date with the host's addresses and the images. */
#pragma once

#include "supervisor/supervisor.h"

MUST_CHECK int settings_start(struct supervisor *supervisor, struct error *error);

/* Where neither the config nor the host names an apt registry, the default image's sources do. */
void settings_learn_from_image(struct supervisor *supervisor);

/* Reads the config and the named policies again. A config that is not valid changes nothing. */
void settings_reload(struct supervisor *supervisor);
/* With each tick: passes the named policies on again if their files have changed. */
void settings_watch_library(struct supervisor *supervisor);

/* With no credentials but those that the role needs. Returns a descriptor. */
MUST_CHECK int settings_seal_for(const struct supervisor *supervisor, enum role role);
