/*
 * Answers of pkgcache's that proxyd gives again without asking, since the round trip costs as much
 * as all the rest of a small hit.
 *
 * pkgcache sets a precedent where its verdict rests only on the URL, the registry, the package
 * rules, the time, and what it holds itself. The first three are the key, so sandboxes with the
 * same rules share a precedent, and one whose rules change finds none. The terms bound the time.
 * For the rest, pkgcache voids them all, by a message that goes ahead of its later answers.
 *
 * It evicts by last use, so a worker tells it of uses before its next question, or within a sweep.
 */
#pragma once

#include "lib/worker/worker.h"

struct precedent {
    struct table_entry entry;
    struct package_answer_message answer;
    int file;
    size_t users; /* the table, and those who are sending its file */
    char key[];
};

struct precedents {
    struct channel *pkgcache;
    struct table all; /* in the order in which they were set */
    size_t most;      /* each holds a descriptor */
    struct timer sweep;
    struct followed_message followed;
};

void precedents_init(struct precedents *precedents, struct worker *worker, size_t descriptor_limit);

/* Keeps the answer if it has terms. Borrows the file. */
void precedents_take(struct precedents *precedents, const struct package_ask_message *ask,
                     const struct package_answer_message *answer, int file);
void precedents_clear(struct precedents *precedents);

/* NULL if none holds. Otherwise release it. */
struct precedent *precedents_find(struct precedents *precedents, const struct judge *judge,
                                  const char *registry, const struct package_ask_message *ask);
void precedent_release(struct precedent **precedent);

void precedents_note_followed(struct precedents *precedents, const struct precedent *precedent);
/* Tells pkgcache of those now. */
void precedents_report(struct precedents *precedents);
