/*
 * Through kubectl a command runs in the agent's container. If it reached that container's memory
 * limit, the kernel would kill the agent too, and a range can hold any number of units.
 */
#pragma once

#include <stdint.h>

/* In a container with a limit, makes allocations fail from now on before the limit is reached. */
void memory_room_enforce(void);
/* Leaves room for what others in the container, such as a second command, have taken since. */
void memory_room_review(void);
/* The container's limit in bytes if it is enforced, or else 0. */
uint64_t memory_room_limit(void);
