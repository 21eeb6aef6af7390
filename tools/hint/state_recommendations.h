/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/*
 * Tells seekerd what speed the calling thread needs.
 *
 *     cc app.c $(pkg-config --cflags --libs seeker-hint)
 *
 * A hint holds for this thread until its next call. New threads and children
 * do not inherit it. The calls never block, and are safe in any thread and
 * after fork().
 *
 * Each returns 0 once the hint is sent. Otherwise it returns -1, sets errno
 * and changes nothing, so a program may ignore the result:
 *
 *     ENOENT, ECONNREFUSED   seekerd is not running
 *     EAGAIN                 seekerd has too many hints waiting
 */
#ifndef STATE_RECOMMENDATIONS_H
#define STATE_RECOMMENDATIONS_H

#ifdef __cplusplus
extern "C" {
#endif

/* Asks for the slowest state. */
int low_freq(void);

/* Asks for the middle state. */
int mid_freq(void);

/* Asks for the fastest state. */
int high_freq(void);

/* Drops the hint, so that seekerd decides again. */
int continue_dynamically(void);

/* Stops seekerd from measuring, logging and moving this thread. */
int ignore_task(void);

#ifdef __cplusplus
}
#endif

#endif
