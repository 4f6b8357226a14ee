# shellcheck shell=bash disable=SC2034
# The names and places of rsamsh's installed files. The scripts source this file. CMakeLists.txt and build.rs parse it
# for the loader and the rsamsh command, so every setting must be one line of the form name="text".

# The plugin is one file, mca_btl_rsamsh.so. Open MPI finds a component by its file's name, so each of these
# frameworks gets a link to the plugin, named mca_FRAMEWORK_rsamsh.so.
linked_frameworks="pml osc mpool coll part"

# The folder under a user's home in which every Open MPI looks for plugins. scripts/install --user puts the loader
# (plugin/loader.c) there, under the plugin's names.
user_plugin_dir=".openmpi/components"

# The folder beside the loader that holds the real plugins. The build for the Open MPI in /opt/x is in rsamsh/opt/x.
builds_dir="rsamsh"

# The folder under the install prefix that holds the installer and an archive of the source.
installer_dir="share/rsamsh"

# The folder in the binary tarball that holds the plugin and the loader.
tarball_plugin_dir="lib/openmpi"

# The texts that are compiled into the plugin and the loader, so that the doctor can tell the two apart without
# loading them. In the plugin, the version of the Open MPI that it was built for follows.
plugin_stamp="@(#)rsamsh for Open MPI "
loader_stamp="@(#)rsamsh's loader"
