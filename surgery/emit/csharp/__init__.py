"""Host code in C#.

`core` writes the class that needs no engine, and `engines` the driver that derives from it. The
drivers of all engines share `driver.cs.in`, which has the course of a run and decides when values
cross to or from the engine. An engine's own templates say how they cross.
"""
