//! The command line of `rsamsh bench`. The doc comments on the fields are its `--help`.

use std::path::PathBuf;

use super::inner::Inner;
use super::rows::GROUPS;

#[derive(clap::Args)]
pub struct Options {
    #[arg(help = format!("Rows such as latency-8, or the groups {} [default: standard]", GROUPS))]
    pub rows: Vec<String>,
    /// How often to run each row
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..=1000))]
    pub rounds: u32,
    /// Another MPI to time: MPICH, Intel MPI, or an Open MPI, which uses UCX if it has it
    #[arg(long, value_name = "NAME=PREFIX")]
    pub mpi: Vec<String>,
    /// An MCA parameter for rsamsh's runs
    #[arg(long, num_args = 2, allow_negative_numbers = true, value_names = ["KEY", "VALUE"])]
    pub mca: Vec<String>,
    /// The PML that rsamsh works above, and that is timed alone as stock
    #[arg(
        long,
        value_name = "PML",
        default_value = "ob1",
        ignore_case = true,
        conflicts_with = "emulation"
    )]
    pub above: Inner,
    /// Two hosts for the group hosts. Both must see the folder in TMPDIR
    #[arg(long, value_name = "FIRST,SECOND", value_parser = two_hosts, conflicts_with = "emulation")]
    pub hosts: Option<[String; 2]>,
    /// The Open MPI that loads rsamsh [default: the one that it was built for]
    #[arg(long, value_name = "PREFIX")]
    pub openmpi: Option<PathBuf>,
    /// The folder of mca_btl_rsamsh.so [default: the one that came with this command, or where Open MPI looks]
    #[arg(long, value_name = "FOLDER")]
    pub plugin: Option<PathBuf>,
    /// Time the emulation of an Open MPI with ompi-patches instead, against the stock one, both over btl/tcp
    #[arg(long, value_name = "PREFIX", conflicts_with_all = ["mpi", "plugin"])]
    pub emulation: Option<PathBuf>,
    /// Write the results as JSON
    #[arg(long, value_name = "FILE")]
    pub json: Option<PathBuf>,
    /// Plot latency and bandwidth against message size. This adds the group sizes
    #[arg(long, value_name = "FILE")]
    pub svg: Option<PathBuf>,
}

fn two_hosts(list: &str) -> Result<[String; 2], &'static str> {
    let hosts = Vec::from_iter(list.split(',').map(|host| host.trim().to_owned()));
    let pair = <[String; 2]>::try_from(hosts).ok();
    pair.filter(|[first, second]| first != second && !first.is_empty() && !second.is_empty())
        .ok_or("name two different hosts, with a comma between them")
}
