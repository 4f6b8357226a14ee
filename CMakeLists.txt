cmake_minimum_required(VERSION 3.20)
project(rsamsh C)

set(OPENMPI_PREFIX "" CACHE PATH "The Open MPI to build for (default: the one on PATH)")
if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Debug turns the optimiser down" FORCE)
endif()

find_program(CARGO cargo HINTS "$ENV{HOME}/.cargo/bin")
if(NOT CARGO)
    message(FATAL_ERROR "cargo was not found. Install Rust 1.89 or later, and put it on PATH.")
endif()

# Which Open MPI, and where its parts are.

if(OPENMPI_PREFIX)
    set(prefix "${OPENMPI_PREFIX}")
else()
    find_program(mpicc mpicc NO_CACHE)
    cmake_path(GET mpicc PARENT_PATH bin)
    cmake_path(GET bin PARENT_PATH prefix)
endif()
execute_process(COMMAND "${prefix}/bin/ompi_info" --parsable --path all --version
    OUTPUT_VARIABLE info RESULT_VARIABLE failed ERROR_QUIET)
if(failed OR NOT EXISTS "${prefix}/bin/mpicc")
    message(FATAL_ERROR "There is no Open MPI in '${OPENMPI_PREFIX}' or, if that is empty, on PATH. "
        "Install one (Debian: openmpi-bin and libopenmpi-dev), or pass -DOPENMPI_PREFIX=P, where "
        "P/bin holds mpicc and ompi_info.")
endif()
execute_process(COMMAND "${prefix}/bin/ompi_info" --parsable --path all OUTPUT_VARIABLE paths)
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" openmpi_version "${info}")
string(REGEX MATCH "path:libdir:([^\n]*)" _ "${paths}")
file(REAL_PATH "${CMAKE_MATCH_1}/libopen-pal.so" opal_library)
execute_process(COMMAND "${CMAKE_OBJDUMP}" -p "${opal_library}" OUTPUT_VARIABLE dump)
if(NOT dump MATCHES "SONAME +([^\n]+)")
    message(FATAL_ERROR "${opal_library} is missing. rsamsh needs an Open MPI with shared libraries.")
endif()
set(opal_soname "${CMAKE_MATCH_1}")
message(STATUS "Building for Open MPI ${openmpi_version} in ${prefix}")
# The tests read this to find the matching mpirun.
file(WRITE "${CMAKE_BINARY_DIR}/openmpi-prefix" "${prefix}")

# Cargo, with a target folder of this build folder's own.

if(CMAKE_BUILD_TYPE STREQUAL "Debug")
    set(profile dev)
    set(cargo_output "${CMAKE_BINARY_DIR}/cargo/debug")
else()
    set(profile release)
    set(cargo_output "${CMAKE_BINARY_DIR}/cargo/release")
endif()
set(staticlib "${cargo_output}/libmca_btl_rsamsh.a")
add_custom_target(rust ALL
    COMMAND "${CMAKE_COMMAND}" -E env "OPENMPI_PREFIX=${prefix}" "OPENMPI_VERSION=${openmpi_version}"
        "${CARGO}" build --locked --profile ${profile} --target-dir "${CMAKE_BINARY_DIR}/cargo"
        --package mca-btl-rsamsh --package rsamsh
    COMMAND "${CMAKE_COMMAND}" -E copy_if_different "${cargo_output}/rsamsh" "${CMAKE_BINARY_DIR}"
    BYPRODUCTS "${staticlib}" "${CMAKE_BINARY_DIR}/rsamsh"
    WORKING_DIRECTORY "${CMAKE_SOURCE_DIR}"
    USES_TERMINAL VERBATIM)

# The plugin. CMake wants a source file for it, though all of it comes from the staticlib.

file(CONFIGURE OUTPUT empty.c CONTENT "typedef int empty;\n")
add_library(mca_btl_rsamsh MODULE "${CMAKE_BINARY_DIR}/empty.c")
add_dependencies(mca_btl_rsamsh rust)
set(exports "${CMAKE_SOURCE_DIR}/mca-btl-rsamsh/exports.map")
set_target_properties(mca_btl_rsamsh PROPERTIES PREFIX "" LINK_DEPENDS "${exports}")
target_link_libraries(mca_btl_rsamsh PRIVATE "${staticlib}" pthread dl)
target_link_options(mca_btl_rsamsh PRIVATE
    "LINKER:--undefined=mca_btl_rsamsh_component,--version-script=${exports},--gc-sections"
    # Open MPI unloads plugins, but thread-local destructors must keep their code.
    "LINKER:-z,nodelete"
    # Use the Open MPI that is running, even if Python loaded it privately, and never load another.
    # Under the wrong series the plugin then still opens, far enough to say so.
    "LINKER:--auxiliary=${opal_soname},-z,nodefaultlib,-z,lazy,--as-needed" -static-libgcc)
