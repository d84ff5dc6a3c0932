<?xml version="1.0"?>
<!--
  The foot-bot (marXbot), with the size and mass of ARGoS 3's model. x points forward, and z up from the floor.
  It stands on two driven treels (combined tracks and wheels), and two frictionless skids keep it level. A treel's
  collision shape is a sphere, which rolls more smoothly than a faceted cylinder, and its inertia includes the motor
  and gears. As in ARGoS, which is planar, the centre of mass and all contact forces lie in the floor's plane. Above
  it, they would transfer load between the treels, whose unequal traction would steer the robot.

  The links' inertias add up to 1.6 kg x (0.07 m)^2 about x and, without the yaw pad, about z. Each treel is then at the
  other's centre of percussion, so Bullet's Gauss-Seidel solver treats the two independently. Otherwise its residual
  is biased towards the treel that it solves first, and the heading drifts.
-->
<robot name="footbot">
  <material name="chassis"><color rgba="0.85 0.86 0.88 1"/></material>
  <material name="rubber"><color rgba="0.1 0.1 0.11 1"/></material>
  <material name="board"><color rgba="0.05 0.35 0.2 1"/></material>
  <material name="turret"><color rgba="0.42 0.45 0.5 1"/></material>
  <material name="led"><color rgba="1 1 1 1"/></material>

  <link name="body">
    <inertial>
      <mass value="1.52"/>
      <inertia ixx="0.0026" iyy="0.0045" izz="0.00663" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <!--
      The bumper touches obstacles and other bumpers at one point of its equator, and is filtered from the floor.
      Bullet creates its contacts before bodies overlap only if it is at the link's centre of mass, and is not a sphere.
    -->
    <collision name="bumper">
      <geometry><capsule radius="0.085036758" length="0.001"/></geometry>
    </collision>
    <!-- Bullet multiplies the coefficients of two bodies, which gives 0.49 between robots. -->
    <contact><lateral_friction value="0.7"/></contact>
    <visual name="base">
      <origin xyz="0 0 0.032"/>
      <geometry><box size="0.13 0.1 0.046"/></geometry>
      <material name="chassis"/>
    </visual>
    <visual name="left_track">
      <origin xyz="0 0.056 0.022"/>
      <geometry><box size="0.11 0.014 0.038"/></geometry>
      <material name="rubber"/>
    </visual>
    <visual name="right_track">
      <origin xyz="0 -0.056 0.022"/>
      <geometry><box size="0.11 0.014 0.038"/></geometry>
      <material name="rubber"/>
    </visual>
    <visual name="sensor_ring">
      <origin xyz="0 0 0.064"/>
      <geometry><cylinder radius="0.085036758" length="0.012"/></geometry>
      <material name="board"/>
    </visual>
    <visual name="deck">
      <origin xyz="0 0 0.078"/>
      <geometry><cylinder radius="0.072" length="0.016"/></geometry>
      <material name="chassis"/>
    </visual>
    <visual name="gripper">
      <origin xyz="0.06 0 0.116"/>
      <geometry><box size="0.046 0.024 0.02"/></geometry>
      <material name="rubber"/>
    </visual>
    <!-- This is last, because PyBullet's GUI renders a link in the colour of its last visual. -->
    <visual name="turret">
      <origin xyz="0 0 0.1264"/>
      <geometry><cylinder radius="0.05" length="0.041"/></geometry>
      <material name="turret"/>
    </visual>
  </link>

  <link name="left_treel">
    <inertial>
      <mass value="0.02"/>
      <inertia ixx="0.0005" iyy="0.001" izz="0.0005" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision><geometry><sphere radius="0.0291"/></geometry></collision>
    <contact><lateral_friction value="0.6"/></contact>
    <visual>
      <origin rpy="1.5707963 0 0"/>
      <geometry><cylinder radius="0.0291" length="0.016"/></geometry>
      <material name="rubber"/>
    </visual>
  </link>
  <joint name="left_motor" type="continuous">
    <parent link="body"/>
    <child link="left_treel"/>
    <origin xyz="0 0.07 0.0291"/>
    <axis xyz="0 1 0"/>
  </joint>

  <link name="right_treel">
    <inertial>
      <mass value="0.02"/>
      <inertia ixx="0.0005" iyy="0.001" izz="0.0005" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision><geometry><sphere radius="0.0291"/></geometry></collision>
    <contact><lateral_friction value="0.6"/></contact>
    <visual>
      <origin rpy="1.5707963 0 0"/>
      <geometry><cylinder radius="0.0291" length="0.016"/></geometry>
      <material name="rubber"/>
    </visual>
  </link>
  <joint name="right_motor" type="continuous">
    <parent link="body"/>
    <child link="right_treel"/>
    <origin xyz="0 -0.07 0.0291"/>
    <axis xyz="0 1 0"/>
  </joint>

  <!-- Every link slows the simulation, so the shell that rays hit, the skids and the LEDs are one link. -->
  <link name="shell">
    <inertial>
      <mass value="0.02"/>
      <inertia ixx="0.00001" iyy="0.00001" izz="0.00001" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision>
      <origin xyz="0 0 0.07595"/>
      <geometry><cylinder radius="0.085036758" length="0.1419"/></geometry>
    </collision>
    <collision>
      <origin xyz="0.075 0 0.0052"/>
      <geometry><sphere radius="0.005"/></geometry>
    </collision>
    <collision>
      <origin xyz="-0.075 0 0.0052"/>
      <geometry><sphere radius="0.005"/></geometry>
    </collision>
    <contact><lateral_friction value="0"/></contact>
    <visual name="led_ring">
      <origin xyz="0 0 0.096"/>
      <geometry><cylinder radius="0.082" length="0.02"/></geometry>
      <material name="led"/>
    </visual>
  </link>
  <joint name="frame" type="fixed">
    <parent link="body"/>
    <child link="shell"/>
  </joint>

  <!--
    Contact doesn't resist a foot-bot's turning, but two point contacts that both slip give no yaw torque: a robot that
    faces a wall could not turn away. This pad transmits the yaw torque of the tracks. Its motor turns it against the
    body at the treels' differential rate, so it rests on the floor while the robot turns as commanded. It has only
    torsional friction: 2 N m under its spring's preload of 1 N, which exceeds the treels' and bumper's 1 N m.
  -->
  <link name="yaw_pad">
    <inertial>
      <mass value="0.02"/>
      <inertia ixx="0.004" iyy="0.004" izz="0.0078" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision><geometry><sphere radius="0.02"/></geometry></collision>
    <contact>
      <lateral_friction value="0"/>
      <spinning_friction value="2"/>
      <stiffness value="100"/>
      <damping value="0.01"/>
    </contact>
  </link>
  <joint name="yaw_motor" type="continuous">
    <parent link="body"/>
    <child link="yaw_pad"/>
    <origin xyz="0 0 0.01"/>
    <axis xyz="0 0 -1"/>
  </joint>
</robot>
