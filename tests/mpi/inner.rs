//! The PML that Open MPI selects for a job, below rsamsh's, and the settings that make it work over TCP.

use std::env;

use crate::job::Job;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Inner {
    Ob1,
    Ucx,
    /// pml/cm, with mtl/ofi and so libfabric.
    Cm,
}

impl Inner {
    /// The PML that `RSAMSH_ABOVE` names, which every job gets unless its test picks another.
    pub fn of_run() -> Self {
        let name = env::var("RSAMSH_ABOVE").unwrap_or_else(|_| "ob1".to_owned());
        let known = [Self::Ob1, Self::Ucx, Self::Cm].into_iter().find(|inner| inner.name() == name);
        known.expect("RSAMSH_ABOVE must be ob1, ucx or cm")
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Ob1 => "ob1",
            Self::Ucx => "ucx",
            Self::Cm => "cm",
        }
    }

    /// The environment in which this PML uses TCP on the network `interface`.
    pub fn environment(self, interface: &str) -> Vec<String> {
        match self {
            Self::Ob1 => Vec::new(),
            Self::Ucx => vec!["UCX_TLS=tcp,self".into(), format!("UCX_NET_DEVICES={interface}")],
            Self::Cm => vec![format!("FI_TCP_IFACE={interface}")],
        }
    }
}

impl Job {
    /// Has rsamsh's PML carry every message that it can, and `inner` the others.
    pub fn above(mut self, inner: Inner) -> Self {
        self.inner = inner;
        match inner {
            Inner::Ob1 => self,
            Inner::Ucx => {
                self.mca("opal_common_ucx_tls", "any").mca("opal_common_ucx_devices", "any")
            }
            Inner::Cm => {
                self.mca("mtl", "ofi").mca("opal_common_ofi_provider_include", "tcp;ofi_rxm")
            }
        }
        .through_pml()
    }
}
