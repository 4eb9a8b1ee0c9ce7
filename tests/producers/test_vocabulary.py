import numpy as np
import pytest

from phasorwatch.producers.naming.identify import identify

ABC = "{0}:va_mag|{0}:vb_mag|{0}:vc_mag".format
HABITS = {
    "Bus 12 V pu|Bus 13 V pu|Bus 12 angle": "Bus 12:v_mag|Bus 13:v_mag|Bus 12:v_ang",
    "BUS2_VA_MAG|BUS2_VB_MAG|BUS2_VC_MAG|BUS2_VA_ANG|BUS2_IA_MAG|BUS2_Freq": ABC("BUS2") + "|BUS2:va_ang|-|BUS2:freq",
    "V4_m1|V4_m2|V4_m3|V4_a1|V5_m1|V5_m2|V5_m3": f"{ABC('4')}|4:va_ang|{ABC('5')}",
    "LINE1_VR Magnitude|LINE1_VY Magnitude|LINE1_VB Magnitude|LINE1_IR Magnitude": ABC("LINE1") + "|-",
    "Ur|Us|Ut|Ir": ABC("file") + "|-",
    "U L1 (kV)|U L2 (kV)|U L3 (kV)|I L1 (A)|f (Hz)": ABC("file") + "|-|file:freq",
    "UL1|UL2|UL3": ABC("file"),
    "L1-Mag [Vrms]|L2-Mag [Vrms]|L3-Mag [Vrms]|C1-Mag [Arms]|C1-Ang [Deg]|Voltage-Sag [-]": ABC("file") + "|-|-|-",
    "Phase A Voltage|Phase B Voltage|Phase C Voltage|Phase A Current": ABC("file") + "|-",
    "Voltage (A)|Voltage (B)|Voltage (C)": ABC("file"),
    "VoltageMag|VoltageAng|CurrentMag|Frequency|DFDT|Status": "file:v_mag|file:v_ang|-|file:freq|-|file:stat",
    "V1|V2|V3|V4": "1:v_mag|2:v_mag|3:v_mag|4:v_mag",
    "Bus1_V|Bus2_V|Bus3_V": "Bus1:v_mag|Bus2:v_mag|Bus3:v_mag",
    "vm_1|va_1|vm_2|va_2": "1:v_mag|1:v_ang|2:v_mag|2:v_ang",
    "Station A Voltage|Station B Voltage|Station C Voltage": "Station A:v_mag|Station B:v_mag|Station C:v_mag",
    "Van Nuys V mag|Van Nuys V ang|Angus V mag|Angus V ang": "Van Nuys:v_mag|Van Nuys:v_ang|Angus:v_mag|Angus:v_ang",
    "Mill 230 kV Vab|Mill 230 kV Vbc|Mill 230 kV Vca": "Mill 230 kV:vab_mag|Mill 230 kV:vbc_mag|Mill 230 kV:vca_mag",
    "PMU1_V1_mag|PMU1_P_MW|PMU1_Q [Mvar]|PMU1 Apparent Power": "PMU1:v_mag|PMU1:p_mw|PMU1:q_mvar|-",
    "East pos seq voltage|East neg seq voltage|East zero seq voltage": "East:v_mag|-|-",
    "Real Voltage|Imag. Voltage|Real Current|Real Power": "file:v_re|file:v_im|-|-",
    "V|V|V": "#1:v_mag|#2:v_mag|#3:v_mag",
}


@pytest.mark.parametrize("case", [str, str.upper, str.lower])
@pytest.mark.parametrize("names", HABITS)
def test_naming_habits_in_any_letter_case(names, case):
    columns = identify(case(names).split("|"), "file", lambda position: np.full(3, 230.0))
    understood = "|".join(f"{column.bus}:{column.quantity}" if column.quantity else "-" for column in columns)
    assert understood.lower() == HABITS[names].lower()


@pytest.mark.parametrize(("angles", "buses"), [((0, -120, 120), 1), ((0, -4, -7), 3)])
def test_the_angles_tell_three_phases_from_three_buses(angles, buses):
    columns = identify(
        "V1 V2 V3 ang1 ang2 ang3".split(), "file", lambda position: np.full(3, (1, 1, 1, *angles)[position], float)
    )
    assert len({column.bus for column in columns}) == buses
