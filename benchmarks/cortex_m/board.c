// Start-up code for QEMU's mps2-an386, and a loop that runs a model on the calls in a file.
//
// model.inc declares the model's buffers, and defines reset, step, read_inputs and write_outputs.
// The reply is each call's outputs, then its status and its ticks; at the end, the stack's depth.

#include <stdint.h>

#define CPACR (*(volatile uint32_t *)0xE000ED88)
#define TIMER ((volatile uint32_t *)0x40000000)  // control, value, reload. It counts down.
#define UNTOUCHED 0xA5A5A5A5u

enum { OPEN = 0x01, WRITE = 0x05, READ = 0x06, EXIT = 0x18 };
enum { SUCCESS = 0x20026, FAILURE = 0x20023 };

extern uint32_t data_source[], data_start[], data_end[], bss_end[], stack_limit[], stack_top[];

static int32_t requests, replies;

static int32_t semihost(uint32_t operation, const void *argument) {
    register uint32_t r0 __asm__("r0") = operation;
    register const void *r1 __asm__("r1") = argument;
    __asm__ volatile("bkpt 0xAB" : "+r"(r0) : "r"(r1) : "memory");
    return (int32_t)r0;
}

static int32_t ask(uint32_t operation, uint32_t a, uint32_t b, uint32_t c) {
    return semihost(operation, (const uint32_t[]){a, b, c});
}

#define RECEIVE(array) ask(READ, requests, (uint32_t)(array), sizeof(array))
#define SEND(array) ask(WRITE, replies, (uint32_t)(array), sizeof(array))

#include "model.inc"

__attribute__((noinline)) static void serve(void) {
    uint32_t calls[1] = {0};
    requests = ask(OPEN, (uint32_t)"requests", 1, 8);
    replies = ask(OPEN, (uint32_t)"replies", 5, 7);
    RECEIVE(calls);
    TIMER[2] = TIMER[1] = UINT32_MAX;
    TIMER[0] = 1;
    reset();
    while (calls[0]--) {
        read_inputs();
        const uint32_t before = TIMER[1], status = step(), report[] = {status, before - TIMER[1]};
        write_outputs();
        SEND(report);
    }
}

void start(void) {
    CPACR |= 0xF << 20;  // the FPU
    __asm__ volatile("dsb\n isb");
    volatile uint32_t *word = data_start, here = 0;
    for (uint32_t *from = data_source; word < data_end;) *word++ = *from++;
    while (word < bss_end) *word++ = 0;
    for (word = stack_limit; word < &here - 8;) *word++ = UNTOUCHED;
    serve();
    for (word = stack_limit; *word == UNTOUCHED;) word++;
    const uint32_t depth[] = {4 * (stack_top - word)};
    SEND(depth);
    semihost(EXIT, (void *)SUCCESS);
}

static void fault(void) { semihost(EXIT, (void *)FAILURE); }

__attribute__((section(".vectors"), used)) static void *const vectors[] = {
    stack_top, start, fault, fault, fault, fault, fault,
};
