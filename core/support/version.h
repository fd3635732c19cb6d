#ifndef TRB_VERSION_H
#define TRB_VERSION_H

#define TRB_VERSION "0.1.0"

#endif
