cmake_minimum_required(VERSION 3.21)
file(STRINGS Cargo.toml version REGEX "^version = " LIMIT_COUNT 1)
string(REGEX MATCH "[0-9.]+" version "${version}")
project(rsamsh VERSION ${version} DESCRIPTION "A faster intra-node transport for Open MPI" LANGUAGES C)

if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Debug turns the optimiser down" FORCE)
endif()

find_program(CARGO cargo HINTS "$ENV{HOME}/.cargo/bin")
if(NOT CARGO)
    message(FATAL_ERROR "cargo was not found. Install Rust 1.89 or later, and put it on PATH.")
endif()

include(cmake/openmpi.cmake)

# Cargo, with a target folder of this build folder's own.

if(CMAKE_BUILD_TYPE STREQUAL "Debug")
    set(profile dev)
    set(cargo_output "${CMAKE_BINARY_DIR}/cargo/$ENV{CARGO_BUILD_TARGET}/debug")
else()
    set(profile release)
    set(cargo_output "${CMAKE_BINARY_DIR}/cargo/$ENV{CARGO_BUILD_TARGET}/release")
endif()
set(staticlib "${cargo_output}/librsamsh_plugin.a")
set(command "${CMAKE_BINARY_DIR}/rsamsh")
# A package that is built in one place and unpacked in another names its Open MPI in other words.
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

# The plugin is the staticlib, and a stamp by which the doctor sees that its Open MPI has been upgraded.

file(CONFIGURE OUTPUT stamp.c @ONLY
    CONTENT "const char rsamsh_stamp[] = \"@(#)rsamsh for Open MPI ${openmpi_version}\";\n")
add_library(mca_btl_rsamsh MODULE "${CMAKE_BINARY_DIR}/stamp.c")
add_dependencies(mca_btl_rsamsh rust)
set(exports "${CMAKE_SOURCE_DIR}/plugin/exports.map")
set_target_properties(mca_btl_rsamsh PROPERTIES PREFIX "" LINK_DEPENDS "${exports}")
target_link_libraries(mca_btl_rsamsh PRIVATE "${staticlib}" pthread dl)
target_link_options(mca_btl_rsamsh PRIVATE
    "LINKER:--undefined=mca_btl_rsamsh_component,--undefined=rsamsh_stamp"
    "LINKER:--version-script=${exports},--gc-sections"
    # Open MPI unloads plugins, but thread-local destructors must keep their code.
    "LINKER:-z,nodelete"
    # Use the Open MPI that is running, even if Python loaded it privately, and never load another.
    # Under the wrong series the plugin then still opens, far enough to say so.
    "LINKER:--auxiliary=${opal_soname},--auxiliary=libmpi.so.40,-z,nodefaultlib,-z,lazy,--as-needed" -static-libgcc)

# Open MPI finds a component by its file's name, and all must be one image.
foreach(framework pml osc mpool coll)
    list(APPEND links "${CMAKE_BINARY_DIR}/mca_${framework}_rsamsh.so")
    file(CREATE_LINK mca_btl_rsamsh.so "${CMAKE_BINARY_DIR}/mca_${framework}_rsamsh.so" SYMBOLIC)
    target_link_options(mca_btl_rsamsh PRIVATE "LINKER:--undefined=mca_${framework}_rsamsh_component")
endforeach()

# What picks a user's build for the running Open MPI.

add_library(rsamsh-loader MODULE plugin/loader.c)
set_target_properties(rsamsh-loader PROPERTIES PREFIX "" LINK_DEPENDS "${exports}")
target_compile_options(rsamsh-loader PRIVATE -Wall -Wextra -Werror)
target_link_libraries(rsamsh-loader PRIVATE dl)
target_link_options(rsamsh-loader PRIVATE "LINKER:--version-script=${exports},-z,nodelete")

include(cmake/source.cmake)
include(cmake/install.cmake)
include(cmake/packages.cmake)
