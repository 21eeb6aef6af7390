/* A stand-in for NVIDIA's library, with three GPUs: the first draws 300 W and counts its energy,
 * the second draws 70 W and is too old to count, and the third has fallen off the bus. */
#include <stdint.h>
#include <time.h>

enum { SUCCESS = 0, NOT_SUPPORTED = 3, GPU_IS_LOST = 15 };

int nvmlInit_v2(void) { return SUCCESS; }

int nvmlShutdown(void) { return SUCCESS; }

int nvmlSystemGetDriverVersion(char *version, unsigned length)
{
	const char own[] = "550.54.15";

	for (unsigned at = 0; at < length && at < sizeof own; at++)
		version[at] = own[at];
	return SUCCESS;
}

int nvmlDeviceGetCount_v2(unsigned *count)
{
	*count = 3;
	return SUCCESS;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, uintptr_t *device)
{
	*device = index + 1;
	return index < 2 ? SUCCESS : GPU_IS_LOST;
}

int nvmlDeviceGetTotalEnergyConsumption(uintptr_t device, unsigned long long *millijoules)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	*millijoules = 300 * (now.tv_sec * 1000ULL + now.tv_nsec / 1000000);
	return device == 1 ? SUCCESS : NOT_SUPPORTED;
}

int nvmlDeviceGetPowerUsage(uintptr_t device, unsigned *milliwatts)
{
	*milliwatts = 70000;
	return device == 2 ? SUCCESS : NOT_SUPPORTED;
}
