//! The types of message, and the depositors that they come through.

/// A type of SAE J2735 message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Kind {
    /// The DSRC message id, which ends a `g32` topic.
    pub id: u8,
    /// Ends an ETX topic.
    pub name: &'static str,
}

impl Kind {
    pub const MAP: Self = Self { id: 18, name: "MAP" };
    pub const SPAT: Self = Self { id: 19, name: "SPAT" };
    pub const BSM: Self = Self { id: 20, name: "BSM" };
    pub const TIM: Self = Self { id: 31, name: "TIM" };
    pub const PSM: Self = Self { id: 32, name: "PSM" };
    pub const SDSM: Self = Self { id: 41, name: "SDSM" };

    const ALL: [Self; 14] = [
        Self::MAP,
        Self::SPAT,
        Self::BSM,
        Self::TIM,
        Self::PSM,
        Self::SDSM,
        Self { id: 27, name: "RSA" },
        Self { id: 28, name: "RTCM" },
        Self { id: 29, name: "SRM" },
        Self { id: 30, name: "SSM" },
        // jpo-mec-deposit's id for RSA, which its subscribers expect.
        Self { id: 33, name: "RSA" },
        Self { id: 37, name: "TAM" },
        Self { id: 38, name: "TUM" },
        Self { id: 39, name: "TUMAck" },
    ];

    pub fn from_id(id: u8) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.id == id)
    }

    /// Whether it is worth delivering late.
    pub fn is_long_lived(self) -> bool {
        matches!(self, Self::TIM | Self::MAP)
    }
}

/// One input's way to the MQTT brokers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// The ODE's JSON for one type.
    Ode(Kind),
    /// `GeoHashRoutedMsg` of any type.
    Geohash,
    /// Enriched buses, as BSMs.
    Bus,
    /// Enriched buses, as JSON for `MQTT_URL`.
    BusJson,
}

impl Source {
    /// Those that feed the MEC brokers.
    pub const MEC: [Self; 8] = [
        Self::Ode(Kind::BSM),
        Self::Ode(Kind::PSM),
        Self::Ode(Kind::SPAT),
        Self::Ode(Kind::TIM),
        Self::Ode(Kind::MAP),
        Self::Ode(Kind::SDSM),
        Self::Geohash,
        Self::Bus,
    ];

    /// As in the names of variables.
    pub fn name(self) -> &'static str {
        match self {
            Self::Ode(kind) => kind.name,
            Self::Geohash => "GEOHASH",
            Self::Bus | Self::BusJson => "BUS",
        }
    }
}
