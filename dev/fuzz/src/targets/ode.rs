//! The ODE's JSON records, each read as every type and routed to its topics.

use mec_sink::fuzzing::{
    Deposit, Intersections, Kind, Rules, Scheme, Source, read_encoded, read_ode,
};
use serde_json::json;

use super::{NOW, SEPARATOR, assert_brief, captures, messages};

const KINDS: [Kind; 6] = [Kind::BSM, Kind::PSM, Kind::SDSM, Kind::MAP, Kind::SPAT, Kind::TIM];
const MAX_CELLS: usize = 16;

pub fn run(input: &[u8]) {
    let known = Intersections::default();
    for json in messages(input) {
        let encoded = read_encoded(Kind::TIM, json).inspect_err(|error| assert_brief(error));
        for kind in KINDS {
            match read_ode(kind, json, &known, NOW) {
                Ok(deposit) => {
                    assert!(encoded.as_ref().is_ok_and(|it| it.bytes == deposit.payload));
                    route(Source::Ode(kind), &deposit);
                }
                Err(refusal) => assert_brief(refusal),
            }
        }
    }
}

/// Checks what a broker of each scheme would be sent.
pub(super) fn route(source: Source, deposit: &Deposit) {
    let etx = Scheme::Etx { levels: "a/b/c/d".into(), has_envelope: true };
    for (scheme, precision) in [(etx, 8), (Scheme::G32, 3)] {
        let limits = Rules { stale_after_millis: 1000, max_cells: MAX_CELLS, ..Rules::plain() };
        let rules = Rules { scheme, precision, ..limits };
        let Ok(route) = rules.route(source, deposit, NOW) else { continue };
        assert!((1..=MAX_CELLS).contains(&route.cells.len()));
        for cell in route.cells {
            let topic = rules.topic(deposit.kind, cell);
            assert!(topic.bytes().all(|it| it.is_ascii_alphanumeric() || b"/-".contains(&it)));
        }
        let (sent, original) = (rules.payload(deposit, NOW), &deposit.payload);
        assert!(sent.windows(original.len()).any(|window| window == original));
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    let record = |data| {
        let metadata = json!({"asn1": "00140100", "odeReceivedAt": "2023-11-14T22:15:00.5Z"});
        json!({"metadata": metadata, "payload": {"data": data}}).to_string().into_bytes()
    };
    let frame = |name: &str, content| record(json!({"value": {name: content}}));
    let point = json!({"lat": 397_500_000, "long": -1_050_000_000});
    let degrees = json!({"latitude": 39.75, "longitude": -105.0});
    let crossing = json!({"intersections": [{"id": {"id": 5, "region": 1}, "refPoint": point}]});
    let nodes = json!({"nodes": [
        {"delta": {"node-XY6": {"x": 11_132, "y": -500}}},
        {"delta": {"node-LL3": {"lat": 1000, "lon": -2000}}},
        {"delta": {"node-LatLon": {"lat": 397_600_000, "lon": -1_050_000_000}}},
    ]});
    let region = json!({"anchor": point, "closedPath": true, "description": {
        "path": {"scale": 1, "offset": {"xy": nodes}},
        "oldRegion": {"area": {"shapePointSet": {"anchor": degrees, "nodeList": nodes}}},
    }});
    let own = [
        frame("BasicSafetyMessage", json!({"coreData": point})),
        frame("PersonalSafetyMessage", json!({"position": point})),
        frame("SensorDataSharingMessage", json!({"refPos": point})),
        frame("TravelerInformation", json!({"dataFrames": [{"regions": [region]}]})),
        [frame("MapData", crossing.clone()), frame("SPAT", crossing)].join(SEPARATOR),
        record(json!({"coreData": {"position": degrees}, "position": degrees})),
        record(json!({
            "intersections": {"intersectionGeometry": [{"id": {"id": 5}, "refPoint": degrees}]},
            "intersectionStateList": {"intersectionStatelist": [{"id": {"id": 5}}]},
        })),
    ];
    own.into_iter().chain(captures("ode", true)).collect()
}
