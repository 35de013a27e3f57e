/* What this machine has to count with. */
#pragma once

#include "source/counters/pmu.h"

struct machine {
	char *sys;
	struct pmus pmus;
	struct cpus online;
	struct cpus present; /* plugged in, be it online or not */
	struct cpus possible;
};

int machine_load(const char *sys, struct machine *ret, struct error *error);
void machine_done(struct machine *machine);
