//! The PML below rsamsh's in a run, which also carries all of the stock contestant's traffic.

use std::env;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Inner {
    Ob1,
    Ucx,
    Cm,
}

impl Inner {
    pub fn name(self) -> &'static str {
        match self {
            Self::Ob1 => "ob1",
            Self::Ucx => "ucx",
            Self::Cm => "cm",
        }
    }

    /// The `mpirun` arguments with which this PML runs on a machine that has no fast network. A setting in the
    /// environment is passed on in place of the one here.
    pub fn arguments(self) -> Vec<String> {
        let settings: &[_] = match self {
            Self::Ob1 => &[],
            Self::Ucx => &[
                ("OMPI_MCA_opal_common_ucx_tls", "any"),
                ("OMPI_MCA_opal_common_ucx_devices", "any"),
                ("UCX_TLS", "all"),
            ],
            Self::Cm => &[
                ("OMPI_MCA_mtl", "ofi"),
                ("OMPI_MCA_opal_common_ofi_provider_include", "tcp;ofi_rxm"),
            ],
        };
        let exported = settings.iter().flat_map(|(name, value)| {
            ["-x".to_owned(), format!("{name}={}", env::var(name).as_deref().unwrap_or(value))]
        });
        exported.collect()
    }
}
