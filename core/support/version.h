#ifndef TRB_VERSION_H
#define TRB_VERSION_H

#define TRB_VERSION "1.0.0"

#endif
