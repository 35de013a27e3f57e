// The modes of stacks.go that go through C.
package main

/*
extern void calledBack(void);

__attribute__((noipa)) static void spin_in_c(void)
{
	for (volatile int i = 0; i < 1000000; i++)
		;
}

__attribute__((noipa)) static void spin_without_fp(void)
{
	__asm__ volatile("mov $1000000, %%ebp; 1: dec %%ebp; jnz 1b" ::: "rbp", "cc");
}

static void call_back(void)
{
	calledBack();
}
*/
import "C"

//export calledBack
func calledBack() { outer() }

//go:noinline
func callC() {
	for printCallers(); hasTime(); {
		C.spin_in_c()
	}
}

func init() {
	modes["c"] = callC
	modes["c-without-fp"] = func() {
		for printCallers(); hasTime(); {
			C.spin_without_fp()
		}
	}
	modes["callback"] = func() { C.call_back() }
}
