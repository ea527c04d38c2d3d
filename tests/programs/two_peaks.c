/* Holds its first and third arguments' MiB together, and after that its second's. */
#include "driver.h"

int main(int count, char **arguments) {
    use_device(0);
    Pointer known = ALLOC(atoi(arguments[1]) * MIB); /* site: known */
    FREE(ALLOC(atoi(arguments[count - 1]) * MIB));
    FREE(known);
    FREE(ALLOC(atoi(arguments[2]) * MIB));
}
