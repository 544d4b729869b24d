use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;
use uuid::Uuid;

use super::*;
use crate::hub::{Access, Client};
use crate::outbox::Outbox;
use crate::wire::{Envelope, Open, Operation};

const MINUTE: i64 = 60_000;
const NOW: i64 = 30_000_000 * MINUTE;

struct Scene {
    fleet: Fleet,
    hub: Hub,
}

/// A client that applies what it is sent.
struct Follower {
    outbox: Arc<Outbox>,
    objects: BTreeMap<String, Value>,
}

impl Scene {
    fn new() -> Self {
        let hub = Hub::new(1, |name| names::is_possible(name, Resolution::Six));
        Self { fleet: Fleet::new(10 * MINUTE, Resolution::Six, Resolution::Eight), hub }
    }

    fn follow(&mut self, channel: &str) -> Follower {
        let id = Uuid::new_v4();
        let outbox = self.hub.connect(Client { id, identity: id, access: Access::Read }, "".into());
        let open = Open { name: channel.into(), flow: "INGRESS".into(), ..Open::default() };
        let handled = self.hub.handle(id, Envelope::new("1", Operation::ChannelOpen(open)), NOW);
        assert_eq!(handled.refusal, None);
        Follower { outbox, objects: BTreeMap::new() }
    }

    fn report(&mut self, position: &BusPositionSpeed, now: i64) -> Outcome {
        self.fleet.report(position, now, now, &mut self.hub)
    }
}

impl Follower {
    fn objects(&mut self) -> &BTreeMap<String, Value> {
        for message in self.outbox.take(usize::MAX).iter().map(|frame| frame.message()) {
            match (message.kind(), &message.payload) {
                (Some(Operation::ChannelDelete(gone)), _) => self.objects.remove(&gone.payload_id),
                (_, Some(Payload { id, data, .. })) => self
                    .objects
                    .insert(id.clone(), serde_json::from_slice(data).unwrap_or_default()),
                _ => None,
            };
        }
        &self.objects
    }
}

fn bus(timestamp: i64, route: &str, lat: f64) -> BusPositionSpeed {
    let (route_id, location) = (Some(route.into()), Location { lon: -105.0, lat });
    BusPositionSpeed { id: "bus".into(), timestamp, location, route_id, ..Default::default() }
}

#[test]
fn a_vehicle_is_deleted_from_the_route_and_area_that_it_leaves() {
    let mut scene = Scene::new();
    scene.report(&bus(1, "15", 39.7), NOW);
    let area = format!("rtd/area/{}", LatLng::new(39.7, -105.0).unwrap().to_cell(Resolution::Six));
    let channels = ["rtd/fleet", "rtd/route/15", "rtd/symbols/route/15", &area, "rtd/route/16"];
    let mut followers = channels.map(|channel| scene.follow(channel));
    assert_eq!(followers.each_mut().map(|f| f.objects().len()), [1, 1, 1, 1, 0]);

    scene.report(&bus(2, "16", 40.7), NOW);
    assert_eq!(followers.each_mut().map(|f| f.objects().len()), [1, 0, 0, 0, 1]);
    assert_eq!(followers[0].objects()["bus"]["milesPerHour"], Value::Null);
}

#[test]
fn an_old_report_expires_by_its_publishing_time_and_leaves_nothing_behind() {
    let mut scene = Scene::new();
    let moving = BusPositionSpeed { meters: Some(1.0), seconds: Some(1.0), ..bus(1, "15", 39.7) };
    scene.report(&moving, NOW);
    let mut follower = scene.follow("rtd/fleet");
    scene.fleet.tick(NOW + 10 * MINUTE - 1, &mut scene.hub);
    assert_eq!(follower.objects().len(), 1);

    scene.fleet.tick(NOW + 10 * MINUTE, &mut scene.hub);
    assert!(follower.objects().is_empty() && scene.fleet.trail("bus").is_none());
    assert_eq!(scene.hub.report_channels().as_array().unwrap().len(), 1);
    assert_eq!(scene.hub.report_entities(None).count(), 0);
    assert_eq!(
        scene.fleet.report(&moving, NOW, NOW + 11 * MINUTE, &mut scene.hub),
        Outcome::Expired
    );
}

#[test]
fn a_cells_speed_is_its_metres_over_its_seconds_within_the_window() {
    let mut scene = Scene::new();
    let mut cells = scene.follow("rtd/cells");
    let leg = |time, meters, seconds| BusPositionSpeed {
        meters: Some(meters),
        seconds: Some(seconds),
        ..bus(time, "15", 39.7)
    };
    let mut speed_at = |scene: &mut Scene, now| {
        scene.fleet.tick(now, &mut scene.hub);
        cells.objects().values().next().unwrap()["milesPerHour"].as_f64().unwrap().round()
    };
    scene.report(&leg(1, 1609.344, 60.0), NOW);
    scene.report(&leg(2, 0.0, 180.0), NOW + 5 * MINUTE);
    assert_eq!(scene.report(&leg(2, 0.0, 180.0), NOW + 5 * MINUTE), Outcome::Repeated);
    assert_eq!(speed_at(&mut scene, NOW + 5 * MINUTE), 15.0);
    assert_eq!(speed_at(&mut scene, NOW + 10 * MINUTE), 0.0);
}

#[test]
fn impossible_places_and_oversized_text_are_left_out() {
    let mut scene = Scene::new();
    for position in [bus(1, "15", f64::NAN), bus(1, "15", 91.0), bus(1, &"x".repeat(1025), 39.7)] {
        assert_eq!(scene.report(&position, NOW), Outcome::Invalid);
    }
}

#[test]
fn only_names_that_could_get_vehicles_can_be_opened_early() {
    let possible = |name| names::is_possible(name, Resolution::Six);
    for name in ["rtd/symbols/fleet", "rtd/route/a/b", "rtd/area/86268cdafffffff"] {
        assert!(possible(name), "{name}");
    }
    for name in ["fleet", "rtd/route/", "rtd/symbols/cells", "rtd/area/8c268cd8d171dff"] {
        assert!(!possible(name), "{name}");
    }
}
