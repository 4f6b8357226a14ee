//! `rsamsh report`, which makes an HTML page of a profile. The page has no script, and loads nothing.

mod bars;
mod heat_map;
mod page;

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use profile::{Profile, ReadError};

use crate::output_file::OutputFile;

/// A longer file is refused unread. A job of 4,000 ranks that all talk to each other writes one of this length.
const LONGEST: u64 = 1 << 30;

#[derive(clap::Args)]
pub struct Options {
    /// The file that --mca btl_rsamsh_profile has written, or those of the ranks of one job
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The page to write [default: the first FILE, with the extension html]
    #[arg(long, short, value_name = "PAGE")]
    output: Option<PathBuf>,
}

fn read(path: &Path) -> Result<Profile> {
    let (mut json, complaint) = (Vec::new(), || format!("cannot read {path:?}"));
    let mut file = fs::File::open(path).with_context(complaint)?;
    ensure!(
        file.metadata()?.len() <= LONGEST,
        "{path:?} is over 1 GiB, which is too long for a page"
    );
    // A look at the start keeps an endless device from being read to the limit.
    Read::by_ref(&mut file).take(4096).read_to_end(&mut json).with_context(complaint)?;
    if !matches!(Profile::from_json(&json), Err(ReadError::Foreign)) {
        file.take(LONGEST).read_to_end(&mut json).with_context(complaint)?;
    }
    Profile::from_json(&json).map_err(|why| anyhow!("{path:?} {why}"))
}

pub fn run(Options { files, output }: &Options) -> Result<()> {
    let mut profile = read(&files[0])?;
    for path in &files[1..] {
        let other = read(path)?;
        ensure!(
            other.size == profile.size,
            "{path:?} is of another job than {:?}; name the files of one",
            files[0]
        );
        profile.ranks.extend(other.ranks);
    }
    profile.ranks.sort_by_key(|rank| rank.rank);
    if let Some([twice, _]) = profile.ranks.windows(2).find(|pair| pair[0].rank == pair[1].rank) {
        return Err(anyhow!(
            "rank {} comes twice; name the files of one job, each once",
            twice.rank
        ));
    }
    let path = output.clone().unwrap_or_else(|| files[0].with_extension("html"));
    let is_input = |file: &PathBuf| fs::canonicalize(file).ok() == fs::canonicalize(&path).ok();
    ensure!(
        !path.exists() || !files.iter().any(is_input),
        "the page would overwrite {path:?}; name another with --output"
    );
    let page = page::of(&profile).into_string();
    crate::interruption::defer()?;
    OutputFile::open(&path, 0o600)?.write(page)?;
    eprintln!("rsamsh: wrote {path:?}");
    Ok(())
}
