# Build 9222 with a small random-weight model. The card is the tests' stand-in driver, held at 90 °C and half its clock.
warnings: [gpu-thermal-throttle]
speed: slow
