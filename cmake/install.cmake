# cmake --install, and the target uninstall.

set(RSAMSH_PLUGIN_DIR "" CACHE PATH "Where to install the plugin (default: with Open MPI's own)")
set(plugin_folder "${openmpi_plugin_folder}")
if(RSAMSH_PLUGIN_DIR)
    set(plugin_folder "${RSAMSH_PLUGIN_DIR}")
endif()

# Unless the user chose a prefix, it is Open MPI's, also once the build folder is pointed at another.
if(CMAKE_INSTALL_PREFIX_INITIALIZED_TO_DEFAULT OR CMAKE_INSTALL_PREFIX STREQUAL "${default_prefix}")
    set_property(CACHE CMAKE_INSTALL_PREFIX PROPERTY VALUE "${openmpi_prefix}")
    set(default_prefix "${openmpi_prefix}" CACHE INTERNAL "")
endif()

# The plugin's place is absolute, since Open MPI does not look under any other prefix.
install(TARGETS mca_btl_rsamsh DESTINATION "${plugin_folder}" COMPONENT plugin)
install(FILES ${links} DESTINATION "${plugin_folder}" COMPONENT plugin)
install(PROGRAMS "${command}" DESTINATION bin COMPONENT command)
install(PROGRAMS "${installer_folder}/install" DESTINATION share/rsamsh COMPONENT command)
install(FILES "${installer_folder}/source.tar.gz" DESTINATION share/rsamsh COMPONENT command)

# scripts/lib/openmpi.sh says which installations need this file, and why.
if(NOT RSAMSH_PLUGIN_DIR)
    execute_process(
        COMMAND bash -c "source \"$0\" && read_openmpi \"$1\" && search_path_file"
            "${CMAKE_SOURCE_DIR}/scripts/lib/openmpi.sh" "${openmpi_prefix}"
        OUTPUT_VARIABLE search_path_file OUTPUT_STRIP_TRAILING_WHITESPACE)
endif()
if(search_path_file)
    set(ours "${CMAKE_CURRENT_LIST_DIR}/search-path.conf")
    execute_process(COMMAND "${CMAKE_COMMAND}" -E compare_files "${ours}" "${search_path_file}" RESULT_VARIABLE differs)
    if(differs AND EXISTS "${search_path_file}")
        message(WARNING "Ranks will find no plugin unless ${search_path_file} has the lines of ${ours}.")
    else()
        cmake_path(GET search_path_file PARENT_PATH folder)
        cmake_path(GET search_path_file FILENAME name)
        install(FILES "${ours}" DESTINATION "${folder}" RENAME "${name}" COMPONENT plugin)
    endif()
endif()

add_custom_target(uninstall
    COMMAND "${CMAKE_COMMAND}" -P "${CMAKE_CURRENT_LIST_DIR}/uninstall.cmake" VERBATIM)
