# Compares REFERENCE with what mlir-tblgen GENERATED from ODS, or with -DUPDATE=ON rewrites it.
file(READ ${GENERATED} text)
string(REGEX REPLACE "^<!--[^\n]*"
  "<!-- Generated from include/NormDialect/NormOps.td by `./dev build update-op-reference`. -->"
  text "${text}")
# What is the same for all ops, or concerns only their C++ classes.
string(REGEX REPLACE "\n(\\[TOC\\]|(Traits|Interfaces|Effects): [^\n]*)\n" "" text "${text}")
string(REGEX REPLACE " \\(norm::[A-Za-z0-9]+\\)\n" "\n" text "${text}")
string(REGEX REPLACE " +\n" "\n" text "${text}")
string(REGEX REPLACE "\n\n\n+" "\n\n" text "${text}")
string(STRIP "${text}" text)
string(APPEND text "\n")

if(UPDATE)
  file(WRITE ${REFERENCE} "${text}")
endif()
file(READ ${REFERENCE} committed)
if(NOT committed STREQUAL text)
  message(FATAL_ERROR "${REFERENCE} is stale; run ./dev build update-op-reference")
endif()
