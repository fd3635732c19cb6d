/* A settings file gives pairs, or a failure of one printable line. */
#include "fuzz.h"

FUZZ_TARGET {
    fuzz_in_lua("local core, text = ...\n"
                "local pairs, message = core.parse_settings(text)\n"
                "assert(pairs and #pairs % 2 == 0 or message == core.printable(message))",
                input);
}
