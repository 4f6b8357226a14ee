//! Tests which memory gets huge pages, and transfers on both kinds of page.

use crate::job::Job;

fn scene(name: &str) -> Job {
    Job::new("programs/huge_pages").through_pml().argument(name)
}

#[test]
fn the_whole_ranges_of_a_reused_buffer_get_huge_pages() {
    needs!(HUGE_PAGES);
    let collapses = scene("reused").pass().total("collapses");
    // Each of two ranks has two whole ranges in its send buffer, which the program waits for, and two in the other.
    assert!((4..=8).contains(&collapses));
}

#[test]
fn a_buffer_keeps_its_pages_if_the_program_says_so_or_they_would_take_more_memory() {
    needs!(HUGE_PAGES);
    for name in ["advised_off", "sparse"] {
        assert!(scene(name).pass().shows(&[("gets", 300)]).total("collapses") <= 4);
    }
    for job in [scene("disabled"), scene("unwanted").set("huge_pages", "0")] {
        assert_eq!(job.pass().shows(&[("gets", 300)]).total("collapses"), 0);
    }
}

#[test]
fn a_buffer_keeps_its_pages_if_the_system_says_never() {
    needs!(HUGE_PAGES, NAMESPACES);
    for file in ["enabled", "defrag"] {
        let set_up = format!(
            "echo 'always madvise [never]' > never && mount --bind never /sys/kernel/mm/transparent_hugepage/{file}"
        );
        let outcome = scene("unwanted").in_namespaces(&set_up).pass();
        assert_eq!(outcome.shows(&[("gets", 300)]).total("collapses"), 0);
    }
}

#[test]
fn long_blocks_get_huge_pages_where_those_of_malloc_do() {
    needs!(HUGE_PAGES);
    scene("blocks").pass().shows(&[("arena_blocks", 2), ("windows", 2)]);
    let asking = scene("blocks").through("GLIBC_TUNABLES=glibc.malloc.hugetlb=1 exec");
    asking.pass().shows(&[("arena_blocks", 2), ("collapses", 12)]);
}

#[test]
fn transfers_are_right_on_every_mix_of_pages() {
    needs!(HUGE_PAGES);
    for ranks in [2, 3] {
        // Each rank sends 12 messages of its own. Further ones are the blocks of collectives.
        let outcome = scene("mixed").ranks(ranks).pass();
        let messages =
            outcome.shows(&[("pml_rendezvous", 16 * ranks as u64)]).total("pml_rendezvous");
        outcome.shows(&[("gets", messages)]);
    }
}

#[test]
fn an_announced_broadcast_into_too_few_bytes_is_an_error_and_no_hang() {
    needs!(HUGE_PAGES);
    let outcome = scene("truncated").run();
    assert!(outcome.succeeded && outcome.stderr.contains("to receive 8 bytes"));
    outcome.shows(&[("pml_rendezvous", 2)]);
}
