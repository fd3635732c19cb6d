/* What decodes, encodes; and that text is a fixed point. */
#include "fuzz.h"

FUZZ_TARGET {
    fuzz_in_lua("local core, text = ...\n"
                "local value = core.json.decode(text)\n"
                "if value == nil then return end\n"
                "local once = assert(core.json.encode(value))\n"
                "assert(once == core.json.encode((core.json.decode(once))), once)",
                input);
}
