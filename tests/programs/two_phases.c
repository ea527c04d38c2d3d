/* Holds more in its second phase than in its first. Two of its lines have the same text. */
#include "waiting.h"

int main(int count, char **arguments) {
    use_device(0);
    ALLOC(1000);
    ALLOC(atoi(arguments[count - 1])); /* site: varies */
    ALLOC(1000);
    rest(200);
    FREE(ALLOC(50000));
    ALLOC(300); /* site: later */
}
