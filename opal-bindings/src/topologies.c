/* Opens Open MPI's topology framework before threads can race for it. See topologies.h. */
#include "topologies.h"

#include "libmpi.h"
#include "ompi/mca/topo/base/base.h"

/* This symbol of libmpi is weak, since a program may load OPAL without libmpi. */
#pragma weak mca_topo_base_lazy_init

void rsamsh_open_topologies(void)
{
    /* If this fails, the call that makes a topology tries again and reports it. */
    if (opal_using_threads() && mca_topo_base_lazy_init != NULL)
        mca_topo_base_lazy_init();
}
