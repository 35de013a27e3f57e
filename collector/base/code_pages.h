/* The resident pages of the program's code and constants, and of its libraries'. */
#pragma once

/*
 * Unmaps them, and makes those that no other process maps the first to be reclaimed. Most were used
 * only to link the libraries and to load the BPF programs. The others come back with a minor fault.
 */
void code_pages_release(void);
