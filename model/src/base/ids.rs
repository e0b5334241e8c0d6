//! The ids of stored things. Each is a type of its own, so that none can be passed for another.

macro_rules! ids {
    ($($name:ident($number:ty)),* $(,)?) => {$(
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize, utoipa::ToSchema)]
        #[serde(transparent)]
        pub struct $name(pub $number);

        impl From<$number> for $name {
            fn from(number: $number) -> Self {
                Self(number)
            }
        }

        impl From<$name> for $number {
            fn from(id: $name) -> Self {
                id.0
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                self.0.fmt(formatter)
            }
        }

        impl std::str::FromStr for $name {
            type Err = std::num::ParseIntError;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                text.parse().map(Self)
            }
        }
    )*};
}

ids!(
    ProjectId(i32),
    SuiteId(i32),
    SetupId(i32),
    TokenId(i32),
    RunId(i64),
    JobId(i64),
    StateId(i64),
    RegressionId(i64),
    EventId(i64),
    GateId(i64),
    InquiryId(i64),
    RequestId(i64),
    DeliveryId(i64),
    UploadId(i64),
    PushId(i64),
    AcceptanceId(i64),
    FindingId(i64),
);

/// Names the cases that are run together and share a history: those of a suite's corpus, or those
/// that one inquiry puts to the suite's tool.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TrackId {
    pub suite: SuiteId,
    pub inquiry: Option<InquiryId>,
}

impl From<SuiteId> for TrackId {
    fn from(suite: SuiteId) -> Self {
        Self { suite, inquiry: None }
    }
}
