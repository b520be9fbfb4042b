# Outboard::Runtime  links a program to Outboard, so that it needs no `outboard run`.
# Outboard::Headers  has only the headers, which is all that a plugin needs.
# Outboard::Command  is the `outboard` command.

if(TARGET Outboard::Runtime)
  return()
endif()

# A system package links to this folder from one that CMake searches.
get_filename_component(_outboard "${CMAKE_CURRENT_LIST_DIR}" REALPATH)
get_filename_component(_outboard "${_outboard}/../../.." ABSOLUTE)

add_library(Outboard::Headers INTERFACE IMPORTED)
set_target_properties(Outboard::Headers PROPERTIES
  INTERFACE_INCLUDE_DIRECTORIES "${_outboard}/include")

# The run path is a link option because `cmake --install` drops the one that CMake adds, and the
# program would then fall back to LLVM's runtime without a word.
add_library(Outboard::Runtime SHARED IMPORTED)
set_target_properties(Outboard::Runtime PROPERTIES
  IMPORTED_LOCATION "${_outboard}/lib/libomptarget.so.19.1"
  IMPORTED_SONAME libomptarget.so.19.1
  INTERFACE_LINK_LIBRARIES Outboard::Headers
  INTERFACE_LINK_DIRECTORIES "${_outboard}/lib"
  INTERFACE_LINK_OPTIONS "LINKER:-rpath,${_outboard}/lib")

add_executable(Outboard::Command IMPORTED)
set_target_properties(Outboard::Command PROPERTIES IMPORTED_LOCATION "${_outboard}/bin/outboard")

unset(_outboard)
