# Defines what `cmake --install` installs, and the target `uninstall`.

set(RSAMSH_PLUGIN_DIR "" CACHE PATH "Where to install the plugin (default: with Open MPI's own)")
set(plugin_folder "${openmpi_plugin_folder}")
if(RSAMSH_PLUGIN_DIR)
    set(plugin_folder "${RSAMSH_PLUGIN_DIR}")
endif()

# The install prefix is Open MPI's unless the user chose one. default_prefix remembers that choice, so that the
# prefix follows when the build folder is configured for another Open MPI.
if(CMAKE_INSTALL_PREFIX_INITIALIZED_TO_DEFAULT OR CMAKE_INSTALL_PREFIX STREQUAL "${default_prefix}")
    set_property(CACHE CMAKE_INSTALL_PREFIX PROPERTY VALUE "${openmpi_prefix}")
    set(default_prefix "${openmpi_prefix}" CACHE INTERNAL "")
endif()

# The plugin's destination is an absolute path, since Open MPI does not look under CMAKE_INSTALL_PREFIX.
install(TARGETS mca_btl_rsamsh DESTINATION "${plugin_folder}" COMPONENT plugin)
install(FILES ${links} DESTINATION "${plugin_folder}" COMPONENT plugin)
install(PROGRAMS "${command}" DESTINATION bin COMPONENT command)
install(PROGRAMS "${staged_installer}/install" DESTINATION "${installer_dir}" COMPONENT command)
install(FILES "${staged_installer}/source.tar.gz" DESTINATION "${installer_dir}" COMPONENT command)

# Where a PMIx setting would hide all plugins from the ranks, search-path.conf is installed to override that setting.
# sets_search_path in scripts/lib/openmpi.sh has the details.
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
