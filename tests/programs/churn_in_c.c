/* For Python's daemon threads: calls the driver for ever, and never returns to the interpreter. */
#include <stddef.h>

_Atomic int threads_churning;

void churn(int (*allocate)(unsigned long long *, size_t), int (*release)(unsigned long long)) {
    for (unsigned long long block, round = 0;; round++) {
        if (!allocate(&block, 64)) release(block);
        if (round == 100) threads_churning++;
    }
}
