/* The checksum database that Go uses unless GOSUMDB names another. */
#pragma once

#define GO_SUM_DATABASE "sum.golang.org"
