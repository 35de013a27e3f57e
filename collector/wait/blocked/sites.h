/* The labels of the sites in this kind's rows. */
#pragma once

#define BLOCKED_SITE_FUNCTION "function"    /* of the kernel, as in /proc/PID/wchan */
#define BLOCKED_STOPPED_IN "do_signal_stop" /* that of a stopped thread */
