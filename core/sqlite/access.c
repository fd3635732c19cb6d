#include "sqlite/access.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <pwd.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support/text.h"

typedef struct {
    char text[64];
} user_name;

static user_name name_of(uid_t user) {
    user_name name;
    struct passwd entry, *found = NULL;
    char storage[2048];
    (void)getpwuid_r(user, &entry, storage, sizeof storage, &found);
    if (found) (void)snprintf(name.text, sizeof name.text, "%s", found->pw_name);
    else (void)snprintf(name.text, sizeof name.text, "%lu", (unsigned long)user);
    return name;
}

static bool explain(const char *path, trb_status code, trb_error *error) {
    struct stat status;
    if (faccessat(AT_FDCWD, path, W_OK, AT_EACCESS) == 0 || errno != EACCES ||
        stat(path, &status) != 0)
        return false;
    user_name user = name_of(geteuid());
    trb_error_set(error, code,
                  "%.400s belongs to %s, and this process runs as %s, who may not write it. Give "
                  "that user the file, its -wal and -shm files and its folder (chown %s), and run "
                  "other programs on it as that user",
                  path, name_of(status.st_uid).text, user.text, user.text);
    error->reason = "file_owner";
    return true;
}

bool trb_sqlite_explain_access(const char *path, trb_status code, trb_error *error) {
    static const char *const endings[] = {"", "-wal", "-shm"};
    char name[PATH_MAX];
    for (size_t i = 0; i < TRB_COUNT(endings); i++) {
        (void)snprintf(name, sizeof name, "%s%s", path, endings[i]);
        if (explain(name, code, error)) return true;
    }
    return explain(dirname(name), code, error);
}
