//! The dashboard that needs no timetable: positions, speeds and events.

use rtd_model::Table;

use super::Pipeline;
use super::dashboard::Dashboard;
use super::lens::{Bucket, Chart, Panel};
use super::map::Layer;
use super::metric::{COUNT, Formula, Metric};
use super::views::{CELL, ROUTE_ID, VEHICLE};

pub fn dashboard(pipeline: Pipeline) -> Dashboard {
    let positions = pipeline.view(Table::POSITIONS, &[ROUTE_ID, VEHICLE]);
    let cells = pipeline.view(Table::CELL_SPEEDS, &[CELL]);
    let routes = pipeline.view(Table::ROUTE_SPEEDS, &[ROUTE_ID]);
    let events = pipeline.view(Table::EVENTS, &[]);

    // A shorter step than the feed's interval would catch only some of the vehicles.
    let time = Bucket::Time("5m");
    let route = |size| Bucket::most("seconds", ROUTE_ID, size);
    let speed = &[Metric::speed()];
    let vehicles = Metric::number("Vehicles", 0, Formula::Of("unique_count", VEHICLE.field));

    let layers = [Layer::Positions(&positions), Layer::Events(&events)];
    let maps = vec![
        pipeline.map("rtd-map-positions", "Positions by speed", &layers),
        pipeline.map("rtd-map-cells", "Latest speed in each H3 cell", &[Layer::Cells(&cells)]),
    ];
    let over_time = pipeline.charts([
        Panel {
            name: "rtd-speed-over-time",
            title: "Speed over time",
            view: &positions,
            chart: Chart::Line,
            buckets: std::slice::from_ref(&time),
            metrics: speed,
        },
        Panel {
            name: "rtd-active-vehicles",
            title: "Active vehicles",
            view: &positions,
            chart: Chart::Line,
            buckets: std::slice::from_ref(&time),
            metrics: &[vehicles],
        },
    ]);
    let by_place = pipeline.charts([
        Panel {
            name: "rtd-speed-by-route",
            title: "Speed by route",
            view: &positions,
            chart: Chart::Bars,
            buckets: &[route(25)],
            metrics: speed,
        },
        Panel {
            name: "rtd-speed-by-cell",
            title: "Speed by H3 cell",
            view: &cells,
            chart: Chart::Table,
            buckets: &[Bucket::most("seconds", CELL, 100)],
            metrics: speed,
        },
    ]);
    let split_over_time = pipeline.charts([
        Panel {
            name: "rtd-routes-over-time",
            title: "The busiest routes over time",
            view: &routes,
            chart: Chart::Line,
            buckets: &[route(8), time.clone()],
            metrics: speed,
        },
        Panel {
            name: "rtd-events",
            title: "Vehicle events",
            view: &events,
            chart: Chart::Bars,
            buckets: &[Bucket::Each { field: "kind", label: "Kind" }, time.clone()],
            metrics: &[Metric::number("Events", 0, COUNT)],
        },
    ]);
    Dashboard {
        id: pipeline.id("rtd-dashboard"),
        title: pipeline.title("Bus speeds"),
        description: "An average speed is total distance over total time.",
        since: "now-1h",
        rows: vec![(24, maps), (12, over_time), (16, by_place), (12, split_over_time)],
        views: vec![positions, cells, routes, events],
    }
}
