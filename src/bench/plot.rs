//! Plots latency and bandwidth against message size as SVG, for `rsamsh bench --svg`.

use anyhow::{Result, ensure};
use plotters::coord::Shift;
use plotters::prelude::*;

use super::results::{Figures, Report};
use super::rows::{BANDWIDTH, LATENCY};

/// Okabe and Ito's palette, which readers with any colour vision can tell apart.
const COLOURS: [RGBColor; 6] = [
    RGBColor(213, 94, 0),
    RGBColor(0, 0, 0),
    RGBColor(0, 114, 178),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(86, 180, 233),
];
const FONT: (&str, u32) = ("sans-serif", 17);

pub fn draw(report: &Report) -> Result<String> {
    let mut svg = String::new();
    {
        let page = SVGBackend::with_string(&mut svg, (1100, 480)).into_drawing_area();
        page.fill(&WHITE)?;
        let (left, right) = page.split_horizontally(550);
        panel(&left, report, LATENCY, "One-way latency in µs (lower is better)")?;
        panel(&right, report, BANDWIDTH, "Bandwidth in GB/s (higher is better)")?;
        page.present()?;
    }
    Ok(svg)
}

fn size_label(power: &u32) -> String {
    format!("{} {}", 1 << (power % 10), ["B", "KiB", "MiB", "GiB"][*power as usize / 10])
}

/// Draws one chart, of the rows whose names are `prefix` followed by a message size.
fn panel(
    area: &DrawingArea<SVGBackend<'_>, Shift>,
    report: &Report,
    prefix: &str,
    title: &str,
) -> Result<()> {
    let sized = |row: &Figures| Some(row.row.strip_prefix(prefix)?.parse::<u64>().ok()?.ilog2());
    let rows: Vec<_> = report.rows.iter().filter_map(|row| Some((sized(row)?, row))).collect();
    let bounds = |(low, high): (f64, f64), value: f64| (low.min(value), high.max(value));
    let (low, high) =
        rows.iter().flat_map(|(_, row)| row.values.values().copied()).fold((f64::MAX, 0.0), bounds);
    let (near, far) = rows.iter().map(|(_, row)| row.cache_line_us).fold((f64::MAX, 0.0), bounds);
    ensure!(low <= high, "there is nothing to plot; raise --rounds");

    let powers: Vec<u32> = rows.iter().map(|(power, _)| *power).collect();
    let sizes = (powers[0]..powers[powers.len() - 1])
        .with_key_points(powers.into_iter().step_by(2).collect());
    let mut chart = ChartBuilder::on(area)
        .caption(title, (FONT.0, 21))
        .margin(12)
        .margin_right(32)
        .x_label_area_size(48)
        .y_label_area_size(52)
        .build_cartesian_2d(sizes, (low / 1.3..high * 1.3).log_scale())?;
    chart
        .configure_mesh()
        .light_line_style(BLACK.mix(0.04))
        .label_style(FONT)
        .x_label_formatter(&size_label)
        .y_label_formatter(&|value| format!("{}", *value as f32))
        .x_desc(format!("Message size (cores {near:.2} to {far:.2} µs apart)"))
        .draw()?;
    for (at, name) in report.contestants.iter().enumerate().rev() {
        let style = COLOURS[at % COLOURS.len()].filled().stroke_width(if at == 0 { 3 } else { 1 });
        let points = rows.iter().filter_map(|(power, row)| Some((*power, *row.values.get(name)?)));
        chart
            .draw_series(LineSeries::new(points, style).point_size(3))?
            .label(name)
            .legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], style));
    }
    chart
        .configure_series_labels()
        .position(SeriesLabelPosition::LowerRight)
        .background_style(WHITE)
        .label_font(FONT)
        .draw()?;
    Ok(())
}
