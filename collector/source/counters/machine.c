#include "source/counters/machine.h"

#include <string.h>

int machine_load(const char *sys, struct machine *ret, struct error *error)
{
	int err;

	*ret = (struct machine){};
	err = cpus_read_node(sys, "online", &ret->online);
	if (err < 0 || !ret->online.end)
		return error_set(
			error, err ?: -EINVAL,
			"cannot read %s/devices/system/cpu/online: %s; is sysfs mounted there?",
			sys, strerror(err ? -err : EINVAL));
	if (cpus_read_node(sys, "present", &ret->present) < 0)
		ret->present = ret->online;
	if (cpus_read_node(sys, "possible", &ret->possible) < 0)
		ret->possible = ret->present;
	cpus_for_each(cpu, &ret->online)
		cpus_add(&ret->possible, cpu);
	ret->sys = strdup(sys);
	if (!ret->sys || pmus_load(sys, &ret->pmus) < 0) {
		machine_done(ret);
		return error_no_memory(error);
	}
	return 0;
}

void machine_done(struct machine *machine)
{
	free(TAKE_PTR(machine->sys));
	pmus_done(&machine->pmus);
}
