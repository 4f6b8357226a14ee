# Removes the files that `cmake --install` last installed from the current build folder.

if(NOT EXISTS "${CMAKE_BINARY_DIR}/install_manifest.txt")
    message(FATAL_ERROR "Nothing was installed from this build folder. Try scripts/install --uninstall.")
endif()
file(STRINGS install_manifest.txt files ENCODING UTF-8)
foreach(file IN LISTS files)
    message(STATUS "Removing $ENV{DESTDIR}${file}")
    execute_process(COMMAND "${CMAKE_COMMAND}" -E rm -f "$ENV{DESTDIR}${file}" COMMAND_ERROR_IS_FATAL ANY)
endforeach()
