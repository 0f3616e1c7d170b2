from hunter.demo.compute.state import Delay, Luck
from tests.simulated.compute.cloud import ComputeCloud
from tests.simulated.compute.state import Settings
