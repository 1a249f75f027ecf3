use crate::{planned, read};
use std::collections::BTreeSet;
use tenpool::formats::{Format, NamedProblem};
use tenpool::planners::{Buffer, Gap, Plan, Problem, violations};
use tenpool::report::{Bytes, Count, Percent, Report, printable};

fn pictures(report: &Report<'_>) -> [String; 2] {
    [Report::write_html, Report::write_svg].map(|write| {
        let mut out = Vec::new();
        write(report, &mut out).unwrap();
        String::from_utf8(out).unwrap()
    })
}

#[test]
fn the_summary_gives_the_figures_and_what_is_live_at_the_peak() {
    let csv = "id,lower,upper,size,gaps\nsmall,0,3,1024,\nlarge,1,2,3072,\nidle,0,3,2048,1-2\n";
    let named = read(Format::Csv, csv).unwrap();
    let expected = "\
trace: 3 buffers, optimal
  arena          4.00 KiB  4,096 bytes
  lower bound    4.00 KiB  most bytes live at once, at step 1
  gap                  0%  optimal: no smaller arena exists
  no reuse       6.00 KiB  this plan saves 33.33%
largest of the 2 live at step 1:
    3.00 KiB  large  steps 1..2
    1.00 KiB  small  steps 0..3
";
    let plan = tenpool::planners::verify(named.problem(), Plan::new(vec![0, 1024, 1024])).unwrap();
    assert_eq!(
        Report::of_plan("trace", &named, &plan).to_string(),
        expected
    );
}

#[test]
fn names_stay_text_everywhere() {
    let name = "</script><!--<b>&\u{1b}[2J\u{202e}\0";
    let problem = Problem::new([Buffer::new(0, 2, 16), Buffer::new(1, 3, 16)]).unwrap();
    let named = NamedProblem::new(problem, [name, name]).unwrap();
    let (valid, broken) = (planned(&named), Plan::new(vec![0, 8]));
    let faults = violations(named.problem(), &broken, 9);
    for report in [
        Report::of_plan(name, &named, &valid),
        Report::of_violations(name, &named, &broken, &faults),
    ] {
        let [page, still] = pictures(&report);
        for markup in [&page, &still] {
            assert!(
                !markup.contains("<b>")
                    && !markup.contains("<!--")
                    && !markup.contains(['\u{1b}', '\0'])
            );
        }
        assert!(still.contains("&lt;b&gt;&amp;"));
        let data = page
            .split(r#"type="application/json">"#)
            .nth(1)
            .unwrap()
            .split("</script>")
            .next()
            .unwrap();
        assert_eq!(
            serde_json::from_str::<serde_json::Value>(data).unwrap()["names"][0],
            name
        );
        assert!(!report.to_string().contains(['\u{1b}', '\u{202e}', '\0']));
    }
}

#[test]
fn extreme_problems_and_plans_can_be_drawn() {
    let wide = Buffer::new(i64::MIN, i64::MAX, 1 << 60);
    for (buffers, offsets) in [
        (vec![], vec![]),
        (vec![Buffer::new(3, 3, 0)], vec![0]),
        (vec![wide.clone(), wide], vec![u64::MAX - 9, 0]),
    ] {
        let named = NamedProblem::new(Problem::new(buffers).unwrap(), [""; 0]).unwrap();
        let plan = Plan::new(offsets);
        let faults = violations(named.problem(), &plan, 9);
        let [_, still] = pictures(&Report::of_violations("edge", &named, &plan, &faults));
        assert!(!still.contains("NaN") && !still.contains("inf") && still.ends_with("</svg>\n"));
    }
}

#[test]
fn quantities_read_as_people_write_them() {
    assert_eq!(
        [0, 1023, 1536, 422_494_208, u64::MAX].map(|bytes| Bytes(bytes).to_string()),
        ["0 B", "1023 B", "1.50 KiB", "402.9 MiB", "16.0 EiB"]
    );
    assert_eq!(Count(1_002_003).to_string(), "1,002,003");
    assert_eq!(
        [0, 1, 125_000, 999_999].map(|part| Percent(part, 1_000_000).to_string()),
        ["0%", "<0.01%", "12.50%", ">99.99%"]
    );
}

#[test]
fn the_summary_totals_kinds_and_counts_a_window_as_itself() {
    let csv = "id,lower,upper,size,gaps,kind\n\
               a,0,3,2048,1-2@0:100,state\nb,1,2,3072,,gradient\nc,1,2,1024,,gradient\n";
    let named = read(Format::Csv, csv).unwrap();
    let summary = Report::of_plan("trace", &named, &planned(&named)).to_string();
    let expected = "\
       100 B  a  steps 0..3  a window of 2.00 KiB  state
by kind at step 1:
    4.00 KiB  gradient
       100 B  state
";
    assert!(summary.contains(expected), "{summary}");
}

#[test]
fn a_clash_names_exactly_the_steps_and_bytes_that_are_shared() {
    let (mut random, mut clashes) = (fastrand::Rng::with_seed(1), 0);
    for _ in 0..500 {
        let mut make = || {
            let (offset, size, lower) = (random.u64(0..6), random.u64(2..8), random.i64(0..3));
            let gap = lower + random.i64(1..3)..lower + random.i64(3..5);
            let window = random.bool().then(|| random.u64(0..2)..size);
            let held = (lower..lower + 6).flat_map(|step| {
                let bytes = if gap.contains(&step) {
                    window.clone().unwrap_or(0..0)
                } else {
                    0..size
                };
                bytes.map(move |byte| (step, offset + byte))
            });
            let held = BTreeSet::from_iter(held);
            let gap = window
                .into_iter()
                .fold(Gap::new(gap.start, gap.end), Gap::with_window);
            (
                Buffer::new(lower, lower + 6, size).with_gap(gap),
                offset,
                held,
            )
        };
        let (a, b) = (make(), make());
        let named = NamedProblem::new(Problem::new([a.0, b.0]).unwrap(), ["a", "b"]).unwrap();
        let plan = Plan::new(vec![a.1, b.1]);
        let report =
            Report::of_violations("", &named, &plan, &violations(named.problem(), &plan, 9));
        let text = report.faults().next().unwrap_or_default();
        let words = text.split(';').next().unwrap().split([' ', ',']);
        let ranges = Vec::from_iter(words.filter_map(|word| word.split_once("..")));
        let mut stated = BTreeSet::new();
        for &[(first, end), (low, high)] in ranges.as_chunks().0 {
            for step in first.parse::<i64>().unwrap()..end.parse().unwrap() {
                stated.extend(
                    (low.parse::<u64>().unwrap()..high.parse().unwrap()).map(|byte| (step, byte)),
                );
            }
        }
        assert_eq!(stated, &a.2 & &b.2, "{text}");
        clashes += usize::from(ranges.len() > 2);
    }
    assert!(clashes > 100);
}

#[test]
fn text_is_cut_between_emoji() {
    assert_eq!(printable("a👨‍👩‍👧👨‍👩‍👧b", 9), "a👨‍👩‍👧…");
    assert_eq!(printable("🇫🇷🇩🇪🇯🇵", 5), "🇫🇷🇩🇪…");
    assert_eq!(printable("abcd", 3), "ab…");
    assert_eq!(printable("abc", 3), "abc");
}
