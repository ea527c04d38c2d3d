/* A leak whose source line is markup. The test builds it under a name that is markup too. */
#include "driver.h"

int main(int count, char **arguments) {
    use_device(0);
    PLAIN(atoi(arguments[count - 1]) * GIB);
    REPEAT(request, 200) {
        FREE(ALLOC(8 * MIB));
        PLAIN(MIB); /* </script></code><img src=x onerror="window.ran=1"> ` | **[a](b)** site: leak */
    }
}
