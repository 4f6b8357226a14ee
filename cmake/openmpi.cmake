# Finds the Open MPI to build for. Sets openmpi_prefix, openmpi_version, openmpi_plugin_folder,
# openmpi_include_path, opal_library and opal_soname.

set(OPENMPI_PREFIX "" CACHE PATH "The Open MPI to build for (default: the one on PATH)")
set(OPENMPI_TARBALL "" CACHE FILEPATH "Its source tarball, if it lacks its internal headers")

if(OPENMPI_PREFIX)
    set(openmpi_prefix "${OPENMPI_PREFIX}")
else()
    find_program(ompi_info ompi_info PATHS ENV PATH NO_DEFAULT_PATH NO_CACHE)
    cmake_path(GET ompi_info PARENT_PATH bin)
    cmake_path(GET bin PARENT_PATH openmpi_prefix)
endif()
execute_process(COMMAND "${openmpi_prefix}/bin/ompi_info" --parsable --all
    OUTPUT_VARIABLE info RESULT_VARIABLE failed ERROR_QUIET)
if(failed OR NOT openmpi_prefix)
    message(FATAL_ERROR "There is no Open MPI in '${OPENMPI_PREFIX}' or, if that is empty, on PATH. "
        "Install one (Debian: openmpi-bin and libopenmpi-dev), or pass -DOPENMPI_PREFIX=P, where "
        "P/bin holds ompi_info.")
endif()

function(ask_openmpi variable key)
    string(REGEX MATCH "\n${key}:([^\n]*)" _ "${info}")
    set(${variable} "${CMAKE_MATCH_1}" PARENT_SCOPE)
endfunction()

ask_openmpi(openmpi_version ompi:version:full)
ask_openmpi(openmpi_plugin_folder path:pkglibdir)
ask_openmpi(libdir path:libdir)
message(STATUS "Building for Open MPI ${openmpi_version} in ${openmpi_prefix}")

execute_process(
    COMMAND "${CMAKE_COMMAND}" -E env "CC=${CMAKE_C_COMPILER}" "${CMAKE_SOURCE_DIR}/scripts/openmpi-headers"
        "${openmpi_prefix}" "${CMAKE_BINARY_DIR}" "${OPENMPI_TARBALL}"
    OUTPUT_VARIABLE openmpi_include_path OUTPUT_STRIP_TRAILING_WHITESPACE RESULT_VARIABLE failed)
if(failed EQUAL 3)
    string(REGEX MATCH "^[0-9]+\\.[0-9]+" series "${openmpi_version}")
    set(name "openmpi-${openmpi_version}.tar.bz2")
    message(FATAL_ERROR "The build can make the headers from Open MPI's source. scripts/install fetches that "
        "itself. For CMake, download it and name it:\n"
        "    curl -O https://download.open-mpi.org/release/open-mpi/v${series}/${name}\n"
        "    -DOPENMPI_TARBALL=${name}\n")
elseif(failed)
    message(FATAL_ERROR "There are no headers to build with; the lines above say what to do.")
endif()

file(REAL_PATH "${libdir}/libopen-pal.so" opal_library)
execute_process(COMMAND "${CMAKE_OBJDUMP}" -p "${opal_library}" OUTPUT_VARIABLE dump ERROR_QUIET)
if(NOT dump MATCHES "SONAME +([^\n]+)")
    message(FATAL_ERROR "${opal_library} is missing. rsamsh needs an Open MPI with shared libraries "
        "and its development files (Debian: libopenmpi-dev).")
endif()
set(opal_soname "${CMAKE_MATCH_1}")

# The tests read the file openmpi-prefix to find the mpirun that matches this build.
file(WRITE "${CMAKE_BINARY_DIR}/openmpi-prefix" "${openmpi_prefix}")
