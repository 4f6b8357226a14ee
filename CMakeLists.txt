cmake_minimum_required(VERSION 3.21)
file(STRINGS Cargo.toml version REGEX "^version = " LIMIT_COUNT 1)
string(REGEX MATCH "[0-9.]+" version "${version}")
project(rsamsh VERSION ${version} DESCRIPTION "A faster intra-node transport for Open MPI" LANGUAGES C)

if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Debug turns the optimiser off" FORCE)
endif()

find_program(CARGO cargo HINTS "$ENV{HOME}/.cargo/bin")
if(NOT CARGO)
    message(FATAL_ERROR "cargo was not found. Install Rust 1.89 or later, and put it on PATH.")
endif()

include(cmake/openmpi.cmake)

# Each name="text" line of scripts/lib/layout.sh becomes a CMake variable of that name.
file(STRINGS scripts/lib/layout.sh settings REGEX "^[a-z_]+=")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS Cargo.toml scripts/lib/layout.sh)
foreach(setting IN LISTS settings)
    string(REGEX MATCH "^([a-z_]+)=\"(.*)\"$" _ "${setting}")
    set(${CMAKE_MATCH_1} "${CMAKE_MATCH_2}")
endforeach()
separate_arguments(linked_frameworks)

# Cargo builds the staticlib and the command. Each build folder has its own target folder, since the code depends on
# the Open MPI's headers.

if(CMAKE_BUILD_TYPE STREQUAL "Debug")
    set(profile dev)
    set(cargo_output "${CMAKE_BINARY_DIR}/cargo/$ENV{CARGO_BUILD_TARGET}/debug")
else()
    set(profile release)
    set(cargo_output "${CMAKE_BINARY_DIR}/cargo/$ENV{CARGO_BUILD_TARGET}/release")
endif()
set(staticlib "${cargo_output}/librsamsh_plugin.a")
set(command "${CMAKE_BINARY_DIR}/rsamsh")
# RSAMSH_SHOWN_PREFIX is the Open MPI prefix that the command reports. A relocatable package, such as conda's, sets it.
if(NOT RSAMSH_SHOWN_PREFIX)
    set(RSAMSH_SHOWN_PREFIX "${openmpi_prefix}")
endif()
add_custom_target(rust ALL
    COMMAND "${CMAKE_COMMAND}" -E env "OPENMPI_PREFIX=${RSAMSH_SHOWN_PREFIX}" "OPENMPI_VERSION=${openmpi_version}"
        "OPENMPI_INCLUDE_PATH=${openmpi_include_path}"
        "${CARGO}" build --locked --profile ${profile} --target-dir "${CMAKE_BINARY_DIR}/cargo"
        --package rsamsh-plugin --package rsamsh
    COMMAND "${CMAKE_COMMAND}" -E copy_if_different "${cargo_output}/rsamsh" "${command}"
    BYPRODUCTS "${staticlib}" "${command}"
    WORKING_DIRECTORY "${CMAKE_SOURCE_DIR}"
    USES_TERMINAL VERBATIM)

# The plugin is the staticlib plus a stamp with Open MPI's version, by which the doctor notices an upgraded Open MPI.

file(CONFIGURE OUTPUT stamp.c @ONLY
    CONTENT "const char rsamsh_stamp[] = \"${plugin_stamp}${openmpi_version}\";\n")
add_library(mca_btl_rsamsh MODULE "${CMAKE_BINARY_DIR}/stamp.c")
add_dependencies(mca_btl_rsamsh rust)
set(exports "${CMAKE_SOURCE_DIR}/plugin/exports.map")
set_target_properties(mca_btl_rsamsh PROPERTIES PREFIX "" LINK_DEPENDS "${exports}")
target_link_libraries(mca_btl_rsamsh PRIVATE "${staticlib}" pthread dl)
target_link_options(mca_btl_rsamsh PRIVATE
    "LINKER:--undefined=mca_btl_rsamsh_component,--undefined=rsamsh_stamp"
    "LINKER:--version-script=${exports},--gc-sections"
    # Open MPI unloads plugins at MPI_Finalize, but Rust's thread-local destructors run later and need their code.
    "LINKER:-z,nodelete"
    # Resolve Open MPI's symbols in the libraries that are already loaded, even privately as by Python, and never load
    # another copy. With lazy binding the plugin also opens under the wrong series, far enough to report the mismatch.
    "LINKER:--auxiliary=${opal_soname},--auxiliary=libmpi.so.40,-z,nodefaultlib,-z,lazy,--as-needed" -static-libgcc)

# Open MPI finds a component by its file's name. All components must share one runtime, so the other files are links.
set(loader_frameworks "each(btl)")
foreach(framework IN LISTS linked_frameworks)
    string(APPEND loader_frameworks " each(${framework})")
    list(APPEND links "${CMAKE_BINARY_DIR}/mca_${framework}_rsamsh.so")
    file(CREATE_LINK mca_btl_rsamsh.so "${CMAKE_BINARY_DIR}/mca_${framework}_rsamsh.so" SYMBOLIC)
    target_link_options(mca_btl_rsamsh PRIVATE "LINKER:--undefined=mca_${framework}_rsamsh_component")
endforeach()

# The loader stands in for the plugin in a user's ~/.openmpi, and picks the build for the running Open MPI.

file(CONFIGURE OUTPUT layout.h @ONLY CONTENT [[
#define FRAMEWORKS(each) @loader_frameworks@
#define BUILDS_DIR "@builds_dir@"
#define LOADER_STAMP "@loader_stamp@"
]])
add_library(rsamsh-loader MODULE plugin/loader.c)
target_include_directories(rsamsh-loader PRIVATE "${CMAKE_BINARY_DIR}")
set_target_properties(rsamsh-loader PROPERTIES PREFIX "" LINK_DEPENDS "${exports}")
target_compile_options(rsamsh-loader PRIVATE -Wall -Wextra -Werror)
target_link_libraries(rsamsh-loader PRIVATE dl)
target_link_options(rsamsh-loader PRIVATE "LINKER:--version-script=${exports},-z,nodelete")

include(cmake/source.cmake)
include(cmake/install.cmake)
include(cmake/packages.cmake)
