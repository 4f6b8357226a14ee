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
install(PROGRAMS "${command}" DESTINATION bin COMPONENT command)

add_custom_target(uninstall
    COMMAND "${CMAKE_COMMAND}" -P "${CMAKE_CURRENT_LIST_DIR}/uninstall.cmake" VERBATIM)
