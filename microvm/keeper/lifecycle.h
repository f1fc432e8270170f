/* A guest's time: its boot, its pulse, its lifetime, its pauses and its snapshots. */
#pragma once

#include "microvm/keeper/keeper.h"

void life_start(struct keeper *keeper);
void life_stop(struct keeper *keeper);

/* The agent has answered every ping. */
void life_note_pong(struct keeper *keeper, struct slice load);
/* A command or a transfer has started or ended. */
void life_note_use(struct keeper *keeper);

void life_set_terms(struct keeper *keeper, const struct terms *limits);

/* To VM_READY, VM_PAUSED or VM_DOZING. */
MUST_CHECK int life_enter(struct keeper *keeper, enum vm_state state, struct error *error);

/* Borrows the files, which are in the order of lib/ipc/keeper.h. */
MUST_CHECK int life_save(struct keeper *keeper, const int files[3], struct error *error);
