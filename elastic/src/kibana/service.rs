//! The dashboard of what a timetable tells: punctuality, delay, segment speeds and headways.
//!
//! Shares and waits are worked out from the hours' sums. A mean of the hours' own shares would
//! count a stop with one bus as much as one with twenty.

use rtd_model::Table;

use super::dashboard::Dashboard;
use super::lens::{Bucket, Chart, Panel};
use super::map::Layer;
use super::metric::{COUNT, Formula, Metric, average, sum};
use super::views::{ROUTE, SEGMENT, STOP};
use super::{Object, Pipeline};

const HOUR: Bucket = Bucket::Time("1h");
const ROWS: u32 = 100;

pub fn dashboard(pipeline: Pipeline) -> Dashboard {
    let visits = pipeline.view(Table::STOP_VISITS, &[ROUTE]);
    let trips = pipeline.view(Table::TRIPS_PERFORMED, &[]);
    let segments = pipeline.view(Table::SEGMENT_SPEEDS, &[SEGMENT]);
    let headways = pipeline.view(Table::HEADWAYS, &[]);
    let hours = pipeline.view(Table::PUNCTUALITY, &[ROUTE, STOP]);
    let [over_time, by_route, by_stop] = on_time(pipeline, &hours);
    Dashboard {
        id: pipeline.id("rtd-service-dashboard"),
        title: pipeline.title("Bus service"),
        description: "Against the timetable. Coverage is the share of scheduled visits that were seen.",
        since: "now-24h",
        rows: vec![
            (12, vec![over_time, trips_seen(pipeline, &trips)]),
            (16, vec![by_route, by_stop]),
            (12, delay(pipeline, &visits)),
            (24, slow_segments(pipeline, &segments)),
            (16, regularity(pipeline, &headways, &hours)),
        ],
        views: vec![visits, trips, segments, headways, hours],
    }
}

fn on_time(pipeline: Pipeline, hours: &Object) -> [Object; 3] {
    let seen = || sum("early") + sum("on_time") + sum("late");
    let metrics = [
        Metric::share("On time", sum("on_time") / seen()),
        Metric::share("Coverage", seen() / sum("scheduled")),
        Metric::share("Early", sum("early") / seen()),
        Metric::share("Late", sum("late") / seen()),
    ];
    let chart = |name, title, chart, bucket, metrics| {
        Panel { name, title, view: hours, chart, buckets: &[bucket], metrics }.object(pipeline)
    };
    let table = |name, title, label| {
        chart(name, title, Chart::Table, Bucket::most("scheduled", label, ROWS), &metrics[..])
    };
    [
        chart("rtd-on-time", "On-time performance", Chart::Line, HOUR, &metrics[..2]),
        table("rtd-on-time-by-route", "On-time performance by route", ROUTE),
        table("rtd-on-time-by-stop", "On-time performance by stop", STOP),
    ]
}

fn trips_seen(pipeline: Pipeline, trips: &Object) -> Object {
    let panel = Panel {
        name: "rtd-trips",
        title: "Trips seen",
        view: trips,
        chart: Chart::Bars,
        buckets: &[Bucket::Each { field: "schedule_relationship", label: "Kind" }, HOUR],
        metrics: &[Metric::number("Trips", 0, COUNT)],
    };
    panel.object(pipeline)
}

fn delay(pipeline: Pipeline, visits: &Object) -> Vec<Object> {
    let metrics = &[Metric::number("Mean delay (s)", 0, average("delay_seconds"))];
    // By the sum, so that a route with one late visit does not come first.
    let most_delayed = Bucket::most("delay_seconds", ROUTE, 25);
    pipeline.charts([
        Panel {
            name: "rtd-delay-over-time",
            title: "Delay at stops",
            view: visits,
            chart: Chart::Line,
            buckets: &[Bucket::Time("15m")],
            metrics,
        },
        Panel {
            name: "rtd-delay-by-route",
            title: "The routes with the most delay",
            view: visits,
            chart: Chart::Bars,
            buckets: &[most_delayed],
            metrics,
        },
    ])
}

fn slow_segments(pipeline: Pipeline, segments: &Object) -> Vec<Object> {
    let slowest = Bucket::Ranked {
        label: SEGMENT,
        size: ROWS,
        by: average("miles_per_hour"),
        direction: "asc",
    };
    let table = Panel {
        name: "rtd-slowest-segments",
        title: "The slowest segments",
        view: segments,
        chart: Chart::RisingTable,
        buckets: &[slowest],
        metrics: &[
            Metric::speed(),
            Metric::number("Mean time (s)", 0, average("seconds")),
            Metric::number("Runs", 0, COUNT),
        ],
    };
    let layers = [Layer::Segments(segments)];
    let map = pipeline.map("rtd-map-segments", "Latest speed on each segment", &layers);
    vec![map, table.object(pipeline)]
}

fn regularity(pipeline: Pipeline, headways: &Object, hours: &Object) -> Vec<Object> {
    let mean_wait = |squares, seconds| sum(squares) / sum(seconds) / Formula::Constant(2.0);
    let excess_wait = mean_wait("headway_squares", "headway_seconds")
        - mean_wait("scheduled_headway_squares", "scheduled_headway_seconds");
    let each = |field| sum(field) / sum("headways");
    pipeline.charts([
        Panel {
            name: "rtd-spacing",
            title: "Bunched, regular and gapped departures",
            view: headways,
            chart: Chart::Bars,
            buckets: &[Bucket::Each { field: "spacing", label: "Spacing" }, Bucket::Time("15m")],
            metrics: &[Metric::number("Departures", 0, COUNT)],
        },
        Panel {
            name: "rtd-headways-by-route",
            title: "Headways by route",
            view: hours,
            chart: Chart::Table,
            buckets: &[Bucket::most("headways", ROUTE, ROWS)],
            metrics: &[
                Metric::number("Excess wait (s)", 0, excess_wait),
                Metric::share("Bunched", each("bunched")),
                Metric::share("Gapped", each("gapped")),
                Metric::number("Mean headway (s)", 0, each("headway_seconds")),
                Metric::number("Scheduled (s)", 0, each("scheduled_headway_seconds")),
            ],
        },
    ])
}
